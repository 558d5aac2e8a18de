#pragma once

#include "ops/box.h"

namespace frcnn {

// A rectangle at any angle, as its centre and half of each of two adjoining sides. Unlike an angle, these
// stay exact when an image is resized unevenly, which makes the rectangle a parallelogram.
template <typename T>
struct BasicRotatedBox {
  T x, y;
  T ux, uy;
  T vx, vy;

  // A quarter of the area; positive if the corners run clockwise in the image.
  FRCNN_HOST_DEVICE T cross() const { return ux * vy - uy * vx; }
  FRCNN_HOST_DEVICE T area() const { return 4 * larger(cross(), -cross()); }
  FRCNN_HOST_DEVICE BasicBox<T> bounds() const {
    const T across = larger(ux, -ux) + larger(vx, -vx), down = larger(uy, -uy) + larger(vy, -vy);
    return {x - across, y - down, x + across, y + down};
  }
  template <typename Other>
  FRCNN_HOST_DEVICE BasicRotatedBox<Other> as() const {
    return {static_cast<Other>(x),  static_cast<Other>(y),  static_cast<Other>(ux),
            static_cast<Other>(uy), static_cast<Other>(vx), static_cast<Other>(vy)};
  }
};
using RotatedBox = BasicRotatedBox<float>;
using ExactRotatedBox = BasicRotatedBox<double>;

// A rotated box as numbers that never jump while it turns or changes shape, so that they can be regressed and
// averaged: see detection/heads/rotated_head.h.
struct BoxMoments {
  float x, y;
  float log_width, log_height;  // of the upright box that has the same variances along x and y
  float slant;                  // atanh of the correlation of x and y over the box
  float cos4, sin4;             // of four times the angle, which tell how a square is turned
};
constexpr int kMomentCount = 7;
constexpr int kRotatedBoxFloats = 6;

// The integral of x dy along an edge, after each of its points has been moved to the nearest one of the
// square from -1 to 1.
FRCNN_HOST_DEVICE double area_beside_edge(double x0, double y0, double x1, double y1) {
  const auto limited = [](double value) { return smaller(larger(value, -1.0), 1.0); };
  const double first_y = limited(y0), last_y = limited(y1);
  if (first_y == last_y) return 0;
  const double from = x0 + (x1 - x0) * ((first_y - y0) / (y1 - y0));
  const double to = x0 + (x1 - x0) * ((last_y - y0) / (y1 - y0));
  const double first_x = limited(from), last_x = limited(to);
  if (first_x == last_x) return first_x * (last_y - first_y);
  const double halfway = ((first_x + last_x) / 2 - from) / (to - from);  // between entering and leaving
  return (first_x * halfway + last_x * (1 - halfway)) * (last_y - first_y);
}

// By Green's theorem, in the frame in which `a` is that square. No corner is ever classed as inside or
// outside, so boxes that share an edge are no special case.
FRCNN_HOST_DEVICE double intersection(const ExactRotatedBox& a, const ExactRotatedBox& b) {
  const double unit = a.cross();
  if (unit == 0 || !(intersection(a.bounds(), b.bounds()) > 0)) return 0;
  const auto along_u = [&](double x, double y) { return (x * a.vy - y * a.vx) / unit; };
  const auto along_v = [&](double x, double y) { return (y * a.ux - x * a.uy) / unit; };
  const double x = along_u(b.x - a.x, b.y - a.y), y = along_v(b.x - a.x, b.y - a.y);
  const double ux = along_u(b.ux, b.uy), uy = along_v(b.ux, b.uy);
  const double vx = along_u(b.vx, b.vy), vy = along_v(b.vx, b.vy);
  const double area = unit * (area_beside_edge(x - ux - vx, y - uy - vy, x + ux - vx, y + uy - vy) +
                              area_beside_edge(x + ux - vx, y + uy - vy, x + ux + vx, y + uy + vy) +
                              area_beside_edge(x + ux + vx, y + uy + vy, x - ux + vx, y - uy + vy) +
                              area_beside_edge(x - ux + vx, y - uy + vy, x - ux - vx, y - uy - vy));
  return smaller(larger(area, -area), smaller(a.area(), b.area()));
}

// 0 where the boxes do not overlap, even if both are empty.
FRCNN_HOST_DEVICE double iou(const ExactRotatedBox& a, const ExactRotatedBox& b) {
  const double shared = intersection(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

// Computed in double, since the terms of thin boxes cancel.
FRCNN_HOST_DEVICE float iou(const RotatedBox& a, const RotatedBox& b) {
  if (!(intersection(a.bounds(), b.bounds()) > 0)) return 0;
  return static_cast<float>(iou(a.as<double>(), b.as<double>()));
}

}  // namespace frcnn
