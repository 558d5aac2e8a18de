#include "data/images/colours.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace frcnn {
namespace {

constexpr double kWhiteNits = 203;
constexpr double kHlgPeakNits = 1000;
constexpr double kScreenGamma = 2.4;  // ITU-R BT.1886

// A function on [0, 1].
class Curve {
 public:
  template <typename Function>
  explicit Curve(const Function& function) {
    for (int step = 0; step <= kSteps; ++step) values_[step] = function(1.0 * step / kSteps);
  }
  float operator()(float x) const { return values_[cvRound(std::clamp(x, 0.0F, 1.0F) * kSteps)]; }

 private:
  static constexpr int kSteps = 4095;
  std::array<float, kSteps + 1> values_{};
};

// The curves of ITU-R BT.2100. Light is 1 at the reference white; HLG's is the scene's, and 1 at its peak.
const Curve& light_from_signal(int transfer) {
  static const Curve pq([](double signal) {
    const double root = std::pow(signal, 1 / 78.84375);
    const double ratio = std::max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root);
    return std::pow(ratio, 1 / 0.1593017578125) * 10000 / kWhiteNits;
  });
  static const Curve hlg([](double signal) {
    return signal <= 0.5 ? signal * signal / 3
                         : (std::exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12;
  });
  static const Curve ordinary([](double signal) { return std::pow(signal, kScreenGamma); });
  return transfer == Colours::kPq ? pq : (transfer == Colours::kHlg ? hlg : ordinary);
}

// Leaves light up to the knee as it is, and bends all above it towards 1 without changing its hue.
cv::Vec3f roll_off_highlights(const cv::Vec3f& light) {
  constexpr float kKnee = 0.7F;
  const float brightest = std::max({light[0], light[1], light[2]});
  if (brightest <= kKnee) return light;
  const float excess = (brightest - kKnee) / (1 - kKnee);
  return light * ((kKnee + (1 - kKnee) * excess / (1 + excess)) / brightest);
}

}  // namespace

cv::Mat to_ordinary_colours(const cv::Mat& rgb, int bits, Colours colours) {
  const double white = (1 << bits) - 1;
  cv::Mat shown = rgb;
  if (colours.is_ordinary()) {
    if (rgb.depth() != CV_8U) rgb.convertTo(shown, CV_8U, 255 / white);
    return shown;
  }
  // These two take the square root of light, which gives the shadows enough steps.
  static const Curve hlg_gain([](double root) { return std::pow(root, 0.4) * kHlgPeakNits / kWhiteNits; });
  static const Curve level([](double root) { return 255 * std::pow(root, 2 / kScreenGamma); });
  const cv::Vec3f bt2020_luminance(0.2627F, 0.6780F, 0.0593F);
  const cv::Matx33f bt709_from_bt2020(1.6605F, -0.5876F, -0.0728F, -0.1246F, 1.1329F, -0.0083F, -0.0182F,
                                      -0.1006F, 1.1187F);
  const Curve& to_light = light_from_signal(colours.transfer);
  shown = cv::Mat(rgb.size(), CV_8UC3);
  cv::Mat signals;
  for (int y = 0; y < rgb.rows; ++y) {
    rgb.row(y).convertTo(signals, CV_32F, 1 / white);
    for (int x = 0; x < rgb.cols; ++x) {
      const auto& signal = signals.at<cv::Vec3f>(0, x);
      cv::Vec3f light(to_light(signal[0]), to_light(signal[1]), to_light(signal[2]));
      if (colours.transfer == Colours::kHlg) light *= hlg_gain(std::sqrt(light.dot(bt2020_luminance)));
      if (colours.primaries == Colours::kBt2020) light = bt709_from_bt2020 * light;
      if (colours.is_hdr()) light = roll_off_highlights(light);
      for (int channel = 0; channel < 3; ++channel)
        shown.at<cv::Vec3b>(y, x)[channel] = cvRound(level(std::sqrt(std::max(light[channel], 0.0F))));
    }
  }
  return shown;
}

}  // namespace frcnn
