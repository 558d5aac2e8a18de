#pragma once

#include <opencv2/core/mat.hpp>

#include "data/dataset/detection.h"

namespace frcnn {

// The pixels that a detection's box touches, of which there must be some. A rotated box is turned upright the
// shorter way, and is black outside the image.
cv::Mat cut_out(const cv::Mat& rgb, const Detection& found);

}  // namespace frcnn
