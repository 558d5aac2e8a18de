#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "data/images/image_header.h"

// HEIC and AVIF, which are HEIF files with the codecs HEVC and AV1.

namespace frcnn {

// `head` is the first bytes of a file.
bool is_heif(std::string_view head);
bool is_heif_sequence(std::string_view head);  // an animation or a burst

// Of the primary image. Its orientation is that of the file's own turn and mirror, which EXIF only repeats.
ImageHeader read_heif_header(const std::string& path);  // InputError naming the file

// uint8 RGB in the stored orientation. InputError naming `path`, also where libheif or its codec is missing.
cv::Mat decode_heif(std::string& bytes, const std::string& path);

}  // namespace frcnn
