#pragma once

#include <cmath>

#include "ops/host_device.h"

namespace frcnn {

struct ImageSize {
  int height = 0;
  int width = 0;
};

FRCNN_HOST_DEVICE bool operator==(ImageSize a, ImageSize b) {
  return a.height == b.height && a.width == b.width;
}

// Corners in continuous pixels: an image of width W spans 0 to W.
template <typename T>
struct BasicBox {
  T x1, y1, x2, y2;

  FRCNN_HOST_DEVICE T width() const { return x2 - x1; }
  FRCNN_HOST_DEVICE T height() const { return y2 - y1; }
  FRCNN_HOST_DEVICE T area() const { return width() * height(); }
};
using Box = BasicBox<float>;

template <typename T>
FRCNN_HOST_DEVICE T smaller(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
FRCNN_HOST_DEVICE T larger(T a, T b) {
  return a < b ? b : a;
}

template <typename T>
FRCNN_HOST_DEVICE T intersection(const BasicBox<T>& a, const BasicBox<T>& b) {
  return larger(smaller(a.x2, b.x2) - larger(a.x1, b.x1), T{0}) *
         larger(smaller(a.y2, b.y2) - larger(a.y1, b.y1), T{0});
}

// 0 where the boxes do not overlap, even if both are empty.
template <typename T>
FRCNN_HOST_DEVICE T iou(const BasicBox<T>& a, const BasicBox<T>& b) {
  const T shared = intersection(a, b);
  return shared > 0 ? shared / (a.area() + b.area() - shared) : T{0};
}

FRCNN_HOST_DEVICE Box clip(const Box& box, ImageSize size) {
  const auto width = static_cast<float>(size.width);
  const auto height = static_cast<float>(size.height);
  return {smaller(larger(box.x1, 0.0F), width), smaller(larger(box.y1, 0.0F), height),
          smaller(larger(box.x2, 0.0F), width), smaller(larger(box.y2, 0.0F), height)};
}

// A box that is mostly inside a crowd or a difficult object is never sampled as background.
FRCNN_HOST_DEVICE bool mostly_inside(const Box& box, const Box& region) {
  return intersection(box, region) > 0.5F * box.area();
}

// A box relative to a reference: the shift of its centre in reference sizes, and the log of its size ratios.
struct BoxDeltas {
  float dx, dy, dw, dh;
};

// The factors by which deltas are multiplied, to give the regression targets a similar spread.
struct CoderWeights {
  float centre;
  float size;
};
constexpr CoderWeights kRpnCoder{1, 1};
constexpr CoderWeights kRoiCoder{10, 5};
constexpr float kMaxLogScale = 4.135166556742356F;  // log(1000 / 16)

// Computed in double, since the differences of centres cancel.
FRCNN_HOST_DEVICE BoxDeltas encode(const Box& box, const Box& reference, CoderWeights weights) {
  const BasicBox<double> to{box.x1, box.y1, box.x2, box.y2};
  const BasicBox<double> from{reference.x1, reference.y1, reference.x2, reference.y2};
  return {static_cast<float>(weights.centre * 0.5 * (to.x1 + to.x2 - from.x1 - from.x2) / from.width()),
          static_cast<float>(weights.centre * 0.5 * (to.y1 + to.y2 - from.y1 - from.y2) / from.height()),
          static_cast<float>(weights.size * ::log(to.width() / from.width())),
          static_cast<float>(weights.size * ::log(to.height() / from.height()))};
}

FRCNN_HOST_DEVICE Box decode(const BoxDeltas& deltas, const Box& reference, CoderWeights weights) {
  const float width = reference.width();
  const float height = reference.height();
  const float x = deltas.dx / weights.centre * width + (reference.x1 + 0.5F * width);
  const float y = deltas.dy / weights.centre * height + (reference.y1 + 0.5F * height);
  const float half_width = 0.5F * ::expf(smaller(deltas.dw / weights.size, kMaxLogScale)) * width;
  const float half_height = 0.5F * ::expf(smaller(deltas.dh / weights.size, kMaxLogScale)) * height;
  return {x - half_width, y - half_height, x + half_width, y + half_height};
}

}  // namespace frcnn
