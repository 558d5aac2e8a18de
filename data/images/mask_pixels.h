#pragma once

#include <opencv2/core/mat.hpp>

#include <map>

#include "data/dataset/mask.h"

// Between masks and bitmaps. A bitmap's first pixel lies at `origin`, and what falls left of or above the
// image is dropped.

namespace frcnn {

Mask mask_of_bitmap(const cv::Mat& bitmap, cv::Point origin = {});  // uint8; all that is not zero

std::map<int, Mask> masks_by_value(const cv::Mat& values);  // int32; one for each value but zero

inline cv::Rect rect_of(const PixelBox& box) { return {box.x1, box.y1, box.width(), box.height()}; }

cv::Mat bitmap_of(const Mask& mask);  // uint8 0 or 1, over the mask's bounds

// The outlines of its parts and holes. Filled by the even-odd rule, they give the mask again.
std::vector<Polygon> outlines_of(const Mask& mask);

// Those outlines as one polygon, joined by lines that go there and back, as YOLO's rows need it.
Polygon joined_outline(const Mask& mask);

}  // namespace frcnn
