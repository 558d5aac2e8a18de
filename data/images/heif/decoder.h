#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "data/images/colours.h"

namespace frcnn {

struct HeifPixels {
  cv::Mat rgb;  // uint8 for 8 bits, or else uint16; not yet cropped, turned or mirrored
  int bits = 8;
  Colours colours;
};

// The primary image, from the module that holds libheif. InputError naming `path`.
extern "C" void frcnn_decode_heif(std::string_view bytes, const std::string& path, HeifPixels& pixels);

}  // namespace frcnn
