#pragma once

#include "data/formats/support/draft.h"

// What the readers share to keep an object's keypoints and its rotated box.
namespace frcnn {

// From x, y and a visibility for each. InputError unless they come in threes, with visibilities up to 2, and
// are finite where labelled.
std::vector<Keypoint> keypoints_of(const std::vector<double>& values);

// From x, y, x, y, ...
std::vector<Point> points_of_pairs(const std::vector<double>& values);

// Those of `box`, turned clockwise about its centre.
std::vector<Point> turned_corners(const Object& box, double radians);

// Once the image's boxes are in pixels: gives each object with keypoints one for each of the draft's, and
// each rotated box its four corners. Where a model learns rotated boxes, a mask gives the smallest one around
// it.
void settle_points(Draft& draft, DraftImage& image);

}  // namespace frcnn
