#pragma once

#include <opencv2/core/mat.hpp>

namespace frcnn {

// What a video or a HEIF image says that its values mean. The numbers are those of ITU-T H.273.
struct Colours {
  static constexpr int kBt2020 = 9;
  static constexpr int kPq = 16;
  static constexpr int kHlg = 18;

  int primaries = 0;
  int transfer = 0;

  bool is_hdr() const { return transfer == kPq || transfer == kHlg; }
  bool is_ordinary() const { return !is_hdr() && primaries != kBt2020; }
};

// RGB whose white is 2^bits - 1, as uint8 for an ordinary screen. HDR is tone-mapped, with the reference
// white of ITU-R BT.2408, and BT.2020's gamut becomes BT.709's.
cv::Mat to_ordinary_colours(const cv::Mat& rgb, int bits, Colours colours);

}  // namespace frcnn
