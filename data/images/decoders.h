#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "data/images/image_header.h"

// The formats that need more than OpenCV, each in its image_NAME.cpp. Every failure is an InputError that
// names `path`.
namespace frcnn {

ImageHeader read_jpeg_header(const std::string& path);

// uint8 RGB in the stored orientation, with its sides divided by `reduction` (1, 2, 4 or 8) and rounded up.
// It calls libjpeg itself because OpenCV fills the lost part of a truncated or corrupt file with grey and
// reports success; here that is a failure.
cv::Mat decode_jpeg(std::string_view bytes, ImageSize size, int reduction, const std::string& path);

ImageHeader read_tiff_header(const std::string& path);

// Marks the first page as upright. OpenCV would turn it itself, differently from version to version.
void clear_tiff_orientation(std::string& bytes, const std::string& path);

// The first three bands of a TIFF's first page, or of two bands the first as grey, with the values as stored:
// RGB of 8 or 16 bits. OpenCV would multiply by a fourth band, and read bands without a colour meaning as
// grey. Empty for the TIFFs that are left to OpenCV: one band, a palette, YCbCr, CMYK, or other depths.
cv::Mat decode_tiff_bands(std::string& bytes, ImageSize size, const std::string& path);

// HEIC and AVIF are HEIF files with the codecs HEVC and AV1. `head` is the first bytes of a file.
bool is_heif(std::string_view head);
bool is_heif_sequence(std::string_view head);  // an animation or a burst

// Of the primary image. Its orientation is that of the file's own turn and mirror, which EXIF only repeats.
ImageHeader read_heif_header(const std::string& path);

// uint8 RGB in the stored orientation. It fails also where libheif or its codec is missing.
cv::Mat decode_heif(std::string& bytes, const std::string& path);

}  // namespace frcnn
