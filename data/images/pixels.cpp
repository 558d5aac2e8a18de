#include "data/images/pixels.h"

#include <libexif/exif-data.h>
#include <opencv2/core.hpp>

#include <algorithm>
#include <bit>
#include <memory>

#include "common/error.h"
#include "data/files/limits.h"

namespace frcnn {

void require_size_within_limits(uint64_t width, uint64_t height, const std::string& path) {
  if (width <= kMaxImageSide && height <= kMaxImageSide && width * height <= kMaxImagePixels) return;
  throw InputError("{}: is {}x{}, and the limit is {} pixels and {} a side; cut it into tiles", path, width,
                   height, kMaxImagePixels, kMaxImageSide);
}

// Viewers too show an image with broken metadata as it is stored.
int orientation_in(std::string exif) {
  if (exif.empty()) return 1;
  exif.replace(0, exif.starts_with("Exif") ? 6 : 0, std::string_view("Exif\0\0", 6));
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(exif.data()), exif.size()),
      exif_data_unref);
  const ExifEntry* entry =
      data ? exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return 1;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : 1;
}

int orientation_of(const cv::Matx22d& shown_from_stored) {
  const cv::Vec2d corner = shown_from_stored * cv::Vec2d(1, 1);
  const bool is_transposed = std::abs(shown_from_stored(0, 1)) > std::abs(shown_from_stored(0, 0));
  const int flips = corner[0] < 0 ? (corner[1] < 0 ? 2 : 1) : (corner[1] < 0 ? 3 : 0);
  return (is_transposed ? 5 : 1) + flips;
}

cv::Mat turn_upright(cv::Mat pixels, int orientation) {
  if (orientation >= 5) {
    cv::Mat transposed;
    cv::transpose(pixels, transposed);
    pixels = transposed;
  }
  const int flips = (orientation - 1) % 4;  // none, left to right, both, top to bottom
  if (flips != 0) cv::flip(pixels, pixels, flips == 1 ? 1 : (flips == 2 ? -1 : 0));
  return pixels;
}

unsigned brightest_value(const cv::Mat& pixels) {
  double brightest = 0;
  cv::minMaxIdx(pixels.reshape(1), nullptr, &brightest);
  return static_cast<unsigned>(brightest);
}

int bits_needed(unsigned value) { return std::max(8, (static_cast<int>(std::bit_width(value)) + 1) / 2 * 2); }

bool is_almost_black(unsigned brightest, int bits) {
  constexpr int kBitsShortOfBlack = 4;
  return brightest > 0 && bits_needed(brightest) <= bits - kBitsShortOfBlack;
}

void require_fitting_depth(unsigned brightest, int bits, const std::string& path) {
  const bool is_clipped = brightest >> bits != 0;
  if (!is_clipped && !is_almost_black(brightest, bits)) return;
  throw InputError(
      "{}: its brightest value is {}, so read as {} bits it would be {}; input.bit_depth={} fits it", path,
      brightest, bits, is_clipped ? "clipped" : "almost black", bits_needed(brightest));
}

}  // namespace frcnn
