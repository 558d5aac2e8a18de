// Windows and OS/2 bitmaps. No small library reads all that is in use: stb_image lacks the run-length forms.

#include <algorithm>
#include <array>
#include <bit>

#include "common/error.h"
#include "data/images/decoders.h"

namespace frcnn {
namespace {

enum Compression { kNone, kRuns8, kRuns4, kMasks, kMasksWithAlpha = 6 };

class Bitmap {
 public:
  Bitmap(std::string_view bytes, ImageSize size, const std::string& path)
      : bytes_(bytes),
        path_(path),
        is_os2_(number(14, 4) == 12),
        bits_(number(is_os2_ ? 24 : 28, 2)),
        compression_(is_os2_ ? uint32_t{kNone} : number(30, 4)),
        is_top_down_(!is_os2_ && static_cast<int32_t>(number(22, 4)) < 0),
        rgb_(size.height, size.width) {}

  cv::Mat decode() {
    const bool has_masks = compression_ == kMasks || compression_ == kMasksWithAlpha;
    if ((compression_ == kRuns8 && bits_ == 8) || (compression_ == kRuns4 && bits_ == 4)) {
      read_runs();
    } else if (compression_ == kNone && (bits_ == 1 || bits_ == 2 || bits_ == 4 || bits_ == 8)) {
      const Palette colours = palette();
      read_rows([&](uint64_t row, int x) { return colours[index_in(row, x)]; });
    } else if (compression_ == kNone && (bits_ == 24 || bits_ == 32)) {
      read_rows([&](uint64_t row, int x) { return colour_at(row + uint64_t{bits_} / 8 * x); });
    } else if (compression_ == kNone && bits_ == 16) {
      read_masked({0x7c00, 0x3e0, 0x1f});
    } else if (has_masks && (bits_ == 16 || bits_ == 32)) {
      read_masked({number(54, 4), number(58, 4), number(62, 4)});
    } else {
      throw InputError("{}: is a BMP of {} bits with compression {}, which cannot be read; save it as PNG",
                       path_, bits_, compression_);
    }
    return rgb_;
  }

 private:
  using Palette = std::array<cv::Vec3b, 256>;

  uint32_t number(uint64_t at, size_t count) const {
    if (at + count > bytes_.size()) throw InputError("{}: is truncated", path_);
    uint32_t value = 0;
    bytes_.copy(reinterpret_cast<char*>(&value), count, at);
    return value;
  }

  cv::Vec3b colour_at(uint64_t at) const {
    const uint32_t bgr = number(at, 3);
    return {static_cast<uint8_t>(bgr >> 16), static_cast<uint8_t>(bgr >> 8), static_cast<uint8_t>(bgr)};
  }

  Palette palette() const {
    const uint32_t listed = is_os2_ ? 0 : number(46, 4);
    const uint64_t count = listed == 0 ? 1U << bits_ : std::min(listed, 1U << bits_);
    Palette colours{};
    for (uint64_t index = 0; index < count; ++index)
      colours[index] = colour_at(uint64_t{14} + number(14, 4) + index * (is_os2_ ? 3 : 4));
    return colours;
  }

  // Of pixel `x` among those that are packed from `start` on, the first in a byte's high bits.
  uint32_t index_in(uint64_t start, uint64_t x) const {
    return number(start + x * bits_ / 8, 1) >> (8 - bits_ - x * bits_ % 8) & ((1U << bits_) - 1);
  }

  cv::Vec3b* row(int stored) { return rgb_[is_top_down_ ? stored : rgb_.rows - 1 - stored]; }

  void read_rows(const auto& colour_of) {
    const uint64_t start = number(10, 4), row_bytes = (uint64_t{bits_} * rgb_.cols + 31) / 32 * 4;
    for (int y = 0; y < rgb_.rows; ++y) {
      cv::Vec3b* pixels = row(y);
      for (int x = 0; x < rgb_.cols; ++x) pixels[x] = colour_of(start + y * row_bytes, x);
    }
  }

  // A channel gets the highest 8 bits under its mask.
  void read_masked(const std::array<uint32_t, 3>& masks) {
    if (std::ranges::count(masks, 0) > 0) throw InputError("{}: is corrupt: a colour has no bits", path_);
    read_rows([&](uint64_t start, int x) {
      const uint32_t value = number(start + uint64_t{bits_} / 8 * x, bits_ / 8);
      const auto under = [&](uint32_t mask) -> uint8_t {
        return (value & mask) << std::countl_zero(mask) >> 24;
      };
      return cv::Vec3b(under(masks[0]), under(masks[1]), under(masks[2]));
    });
  }

  void read_runs() {
    enum Escape { kEndOfRow, kEndOfImage, kJump };
    const Palette colours = palette();
    rgb_ = colours[0];  // of what a jump passes over
    uint64_t at = number(10, 4), x = 0;
    const auto next = [&] { return number(at++, 1); };
    for (int y = 0; y < rgb_.rows;) {
      const auto put = [&](uint32_t index) {
        if (x < static_cast<uint64_t>(rgb_.cols)) row(y)[x] = colours[index];
        ++x;
      };
      const uint32_t repeats = next(), code = next();
      if (repeats > 0) {
        for (uint32_t done = 0; done < repeats; ++done) put(index_in(at - 1, done % (8 / bits_)));
      } else if (code == kEndOfRow) {
        x = 0;
        ++y;
      } else if (code == kEndOfImage) {
        return;
      } else if (code == kJump) {
        x += next();
        y += static_cast<int>(next());
      } else {  // So many pixels follow as they are, in whole pairs of bytes.
        for (uint32_t done = 0; done < code; ++done) put(index_in(at, done));
        at += (uint64_t{code} * bits_ + 15) / 16 * 2;
      }
    }
  }

  std::string_view bytes_;
  const std::string& path_;
  bool is_os2_;
  uint32_t bits_;
  uint32_t compression_;
  bool is_top_down_;
  cv::Mat3b rgb_;
};

}  // namespace

cv::Mat decode_bmp(std::string_view bytes, ImageSize size, const std::string& path) {
  return Bitmap(bytes, size, path).decode();
}

}  // namespace frcnn
