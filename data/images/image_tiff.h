#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

#include "data/images/image_header.h"

namespace frcnn {

ImageHeader read_tiff_header(const std::string& path);  // InputError naming the file

// Marks the first page as upright. OpenCV would turn it itself, differently from version to version.
void clear_tiff_orientation(std::string& bytes, const std::string& path);

// The first three bands of a TIFF's first page, or of two bands the first as grey, with the values as stored:
// RGB of 8 or 16 bits. OpenCV would multiply by a fourth band, and read bands without a colour meaning as
// grey. Empty for the TIFFs that are left to OpenCV: one band, a palette, YCbCr, CMYK, or other depths.
// InputError naming `path` if it is corrupt.
cv::Mat decode_tiff_bands(std::string& bytes, ImageSize size, const std::string& path);

}  // namespace frcnn
