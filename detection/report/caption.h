#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

namespace frcnn {

// One line of text in any script that the system's fonts have, as 8-bit coverage. A character that they lack
// shows as its code, with one warning.
cv::Mat render_caption(const std::string& text, int pixels_high);

}  // namespace frcnn
