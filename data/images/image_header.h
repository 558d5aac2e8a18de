#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "data/dataset/dataset.h"

namespace frcnn {

enum class ImageFormat { kJpeg, kPng, kWebp, kTiff, kBmp, kPnm, kHeif };

struct ImageHeader {
  ImageFormat format = ImageFormat::kJpeg;
  ImageSize stored;
  int bits = 8;            // of one channel
  int orientation = 1;     // EXIF's, from 1 to 8
  int pages = 1;           // of a TIFF without thumbnails and overviews, or an animated PNG's frames
  int extra_bands = 0;     // of a TIFF, beyond its grey or its colours
  uint64_t pixels_at = 0;  // in a PGM or PPM file
  bool is_read_in_one_pass = false;  // a JPEG whose decoder needs no memory for the whole image
  bool is_preview = false;           // a TIFF whose first page is a reduced copy of a picture

  ImageSize upright() const { return orientation >= 5 ? ImageSize{stored.width, stored.height} : stored; }
};

// The format that the first bytes of a file show.
std::optional<ImageFormat> image_format_of(std::string_view head);

// Whether the file begins as an image that is there to be looked at: not as a camera's raw file or an
// overview, which are TIFFs too. It may be damaged further on. InputError if it cannot be opened.
bool holds_an_image(const std::string& path);

// Whether a dataset counts the file among its images. With an image's extension it does, so that a damaged
// one is reported. Under any other absolute path its contents decide, unless it is named as annotations are,
// or as the backup of an image beside it.
bool is_image_name(std::string_view path);

// It goes by the contents, not by the extension. InputError naming the file if it is no image that can be
// decoded, is past the limits, or has fewer bytes than its header promises.
ImageHeader read_image_header(const std::string& path);

// The pages and bands that the decoder leaves out, as problems of the file `path`.
std::vector<Problem> unread_parts(const ImageHeader& header, const std::string& path);

}  // namespace frcnn
