#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "ops/box.h"

namespace frcnn {

struct JpegHeader {
  ImageSize size;
  bool has_one_scan = false;
  std::string exif;  // empty if it has none
};
JpegHeader read_jpeg_header(const std::string& path);  // InputError naming the file

// uint8 RGB in the stored orientation, with its sides divided by `reduction` (1, 2, 4 or 8) and rounded up.
// It calls libjpeg itself because OpenCV fills the lost part of a truncated or corrupt file with grey and
// reports success; here that is an InputError naming `path`.
cv::Mat decode_jpeg(std::string_view bytes, ImageSize size, int reduction, const std::string& path);

}  // namespace frcnn
