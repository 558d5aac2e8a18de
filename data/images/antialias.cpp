#include "data/images/antialias.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace frcnn {
namespace {

constexpr int kHalfLevel = 1 << (kAntialiasBits - 1);

// The source pixels of one resized pixel, along one axis.
struct Taps {
  int first = 0;
  std::vector<int> weights;
};

// Distances are counted in halves of 1 / `resized` source pixels, which makes them whole numbers.
Taps taps_of(int64_t index, int64_t source, int64_t resized) {
  const int64_t centre = (2 * index + 1) * source, reach = 2 * std::max(source, resized);
  Taps taps{static_cast<int>(std::max<int64_t>(0, (centre - reach + resized) / (2 * resized)))};
  for (int64_t at = taps.first; at < source && (2 * at + 1) * resized < centre + reach; ++at)
    taps.weights.push_back(static_cast<int>(reach - std::abs((2 * at + 1) * resized - centre)));
  const double total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0);
  for (int& weight : taps.weights)
    weight = static_cast<int>(std::lround(std::ldexp(weight / total, kAntialiasBits)));
  return taps;
}

uint8_t level_of(int sum) { return cv::saturate_cast<uint8_t>((sum + kHalfLevel) >> kAntialiasBits); }

cv::Mat with_width(const cv::Mat& from, int width) {
  if (width == from.cols) return from;
  std::vector<Taps> columns(width);
  for (int x = 0; x < width; ++x) columns[x] = taps_of(x, from.cols, width);
  cv::Mat to(from.rows, width, CV_8UC3);
  for (int y = 0; y < from.rows; ++y) {
    uint8_t* out = to.ptr(y);
    for (const Taps& taps : columns) {
      std::array<int, 3> sums{};
      const uint8_t* in = from.ptr(y, taps.first);
      for (const int weight : taps.weights) {
        for (int& sum : sums) sum += weight * *in++;
      }
      for (const int sum : sums) *out++ = level_of(sum);
    }
  }
  return to;
}

}  // namespace

void resize_antialiased(const cv::Mat& from, cv::Mat to) {
  const cv::Mat narrow = with_width(from, to.cols);
  std::vector<int> sums(3 * static_cast<size_t>(to.cols));
  for (int y = 0; y < to.rows; ++y) {
    const Taps taps = taps_of(y, from.rows, to.rows);
    std::ranges::fill(sums, 0);
    int row = taps.first;
    for (const int weight : taps.weights) {
      std::transform(sums.begin(), sums.end(), narrow.ptr(row++), sums.begin(),
                     [weight](int sum, uint8_t level) { return sum + weight * level; });
    }
    std::ranges::transform(sums, to.ptr(y), level_of);
  }
}

}  // namespace frcnn
