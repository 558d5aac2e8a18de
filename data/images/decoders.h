#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <string_view>

#include "data/images/image_header.h"

// A decoder for each format, in its image_NAME.cpp. They give RGB or RGBA of 8 or 16 bits, in the stored
// orientation. Every failure is an InputError that names `path`.
//
// OpenCV's imgcodecs is not used: Debian's loads GDAL and over a hundred other libraries, some under the GPL,
// which would slow every start and could not go into a wheel.
namespace frcnn {

ImageHeader read_jpeg_header(const std::string& path);

// Its sides are divided by `reduction` (1, 2, 4 or 8) and rounded up. A truncated or corrupt file is a
// failure, though libjpeg would fill the lost part with grey.
cv::Mat decode_jpeg(std::string_view bytes, ImageSize size, int reduction, const std::string& path);

// Without a `size`, it takes any within the limits.
cv::Mat decode_png(std::string_view bytes, std::optional<ImageSize> size, const std::string& path);
// Likewise, but a file with a palette gives its indices, in one channel.
cv::Mat decode_png_indices(std::string_view bytes, const std::string& path);
cv::Mat decode_webp(std::string_view bytes, ImageSize size, const std::string& path);
cv::Mat decode_bmp(std::string_view bytes, ImageSize size, const std::string& path);
cv::Mat decode_pnm(std::string_view bytes, const ImageHeader& header, const std::string& path);

ImageHeader read_tiff_header(const std::string& path);

// The first page. Of several bands it gives the first three, or of two the first as grey, with the values as
// stored. Those of 9 to 15 bits are shifted up to 16.
cv::Mat decode_tiff(std::string_view bytes, ImageSize size, const std::string& path);

// HEIC and AVIF are HEIF files with the codecs HEVC and AV1. `head` is the first bytes of a file.
bool is_heif(std::string_view head);
bool is_heif_sequence(std::string_view head);  // an animation or a burst

// Of the primary image. Its orientation is that of the file's own turn and mirror, which EXIF only repeats.
ImageHeader read_heif_header(const std::string& path);

// Always of 8 bits. It fails also where libheif or its codec is missing.
cv::Mat decode_heif(std::string& bytes, const std::string& path);

}  // namespace frcnn
