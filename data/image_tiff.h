#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "ops/box.h"

namespace frcnn {

// The first three bands of a TIFF's first page, or of two bands the first as grey, with the values as stored:
// RGB of 8 or 16 bits. OpenCV would multiply by a fourth band, and read bands without a colour meaning as
// grey. Empty for the TIFFs that are left to OpenCV: one band, a palette, YCbCr, CMYK, or other depths.
// InputError naming `path` if it is corrupt.
cv::Mat decode_tiff_bands(std::string_view bytes, ImageSize size, const std::string& path);

}  // namespace frcnn
