#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

namespace frcnn {

// One line of black text on a plate of `colour`, as RGB, in any script that the fonts have. A character that
// they lack shows as its code, with one warning.
cv::Mat render_caption(const std::string& text, int pixels_high, const cv::Scalar& colour);

}  // namespace frcnn
