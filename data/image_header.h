#pragma once

#include <string>

#include "data/dataset.h"

namespace frcnn {

enum class ImageFormat { kJpeg, kPng, kWebp, kTiff, kBmp, kPnm };

struct ImageHeader {
  ImageFormat format = ImageFormat::kJpeg;
  ImageSize stored;
  int bits = 8;                      // of one channel
  int orientation = 1;               // EXIF's, from 1 to 8
  int pages = 1;                     // of a TIFF, without thumbnails and overviews
  int extra_bands = 0;               // of a TIFF, beyond its grey or its colours
  bool is_read_in_one_pass = false;  // a JPEG whose decoder needs no memory for the whole image

  ImageSize upright() const { return orientation >= 5 ? ImageSize{stored.width, stored.height} : stored; }
};

// It goes by the contents, not by the extension. InputError naming the file if it is no image that can be
// decoded, is past the limits, or has fewer bytes than its header promises.
ImageHeader read_image_header(const std::string& path);

// The pages and bands that the decoder leaves out, as problems of the file `path`.
std::vector<Problem> unread_parts(const ImageHeader& header, const std::string& path);

}  // namespace frcnn
