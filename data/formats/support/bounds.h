#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/dataset/dataset.h"

// The upright boxes around other shapes. Each has its `area`, and is not finite where there is no shape.

namespace frcnn {

// Of the points x, y, x, y, ...
Object bounding_box(const std::vector<double>& points);

// Of `box`, or of the ellipse in it, rotated about its centre. Its label, flags and shape stay.
Object rotated_bounds(Object box, double radians, bool is_ellipse = false);
double radians_of(double degrees);

// How far `box` passes the edges of an image, at the most; not positive if it lies inside.
double overhang(const Object& box, ImageSize image);

// Of a mask as COCO has it: the lengths of runs down its columns, background first.
Object mask_bounds(const std::vector<double>& runs, double height);

// Whether a field of this name says what the four numbers of a `bbox` are.
bool is_box_mode_key(std::string_view key);

// Its JSON value as "xywh", "xyxy", "cxcywh" or "xywha", in pixels; empty for null, and else as written.
std::string plain_box_mode(std::string_view token);

}  // namespace frcnn
