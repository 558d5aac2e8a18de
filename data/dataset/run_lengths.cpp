#include "data/dataset/run_lengths.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {

std::vector<int64_t> run_lengths(const Mask& mask, ImageSize image) {
  std::vector<int64_t> lengths;
  int64_t end = 0;
  for (const Run run : mask.runs()) {
    const int64_t start = int64_t{run.x} * image.height + run.top;
    if (start > end || lengths.empty()) lengths.insert(lengths.end(), {start - end, 0});
    lengths.back() += run.bottom - run.top;
    end = start + run.bottom - run.top;
  }
  if (const int64_t rest = int64_t{image.height} * image.width - end; rest > 0) lengths.push_back(rest);
  return lengths;
}

Mask mask_of_run_lengths(std::span<const double> lengths, ImageSize image) {
  double total = 0;
  for (const double length : lengths) {
    if (!(length >= 0) || length != std::floor(length)) throw InputError("a run has the length {}", length);
    total += length;
  }
  if (const int64_t pixels = int64_t{image.height} * image.width; total != static_cast<double>(pixels))
    throw InputError("its runs cover {} pixels, where its size has {}", total, pixels);
  std::vector<Run> runs;
  runs.reserve(lengths.size() / 2);
  int64_t x = 0, y = 0;
  for (size_t index = 0; index + 1 < lengths.size(); index += 2) {
    y += static_cast<int64_t>(lengths[index]);
    for (auto left = static_cast<int64_t>(lengths[index + 1]); left > 0;) {
      x += y / image.height;
      y %= image.height;
      const int64_t length = std::min(left, image.height - y);
      runs.push_back({static_cast<uint16_t>(x), static_cast<uint16_t>(y), static_cast<uint16_t>(y + length)});
      y += length;
      left -= length;
    }
  }
  return Mask(std::move(runs));
}

// A number is a row of letters from '0' on, of five bits each, lowest first, with a sixth if more follow. Its
// top bit is the sign. From the fourth on it is the difference from the run two before.
std::vector<double> unpack_runs(std::string_view counts) {
  constexpr int kMostBits = 50;
  std::vector<double> runs;
  runs.reserve(counts.size());
  int64_t number = 0;
  int bits = 0;
  for (const char letter : counts) {
    const int code = letter - '0';
    if (code < 0 || code >= 64 || bits == kMostBits)
      throw InputError("'counts' is not a mask in COCO's encoding");
    number += int64_t{code % 32} << bits;
    bits += 5;
    if (code >= 32) continue;
    if (code >= 16) number -= int64_t{1} << bits;
    runs.push_back(static_cast<double>(number) + (runs.size() >= 3 ? runs[runs.size() - 2] : 0));
    number = bits = 0;
  }
  return runs;
}

std::string pack_runs(const Mask& mask, ImageSize image) {
  const std::vector<int64_t> lengths = run_lengths(mask, image);
  std::string counts;
  for (size_t index = 0; index < lengths.size(); ++index) {
    int64_t number = lengths[index] - (index >= 3 ? lengths[index - 2] : 0);
    for (; number < -16 || number >= 16; number >>= 5) counts += static_cast<char>('0' + 32 + (number & 31));
    counts += static_cast<char>('0' + (number & 31));
  }
  return counts;
}

std::string runs_json(const Mask& mask, ImageSize image) {
  return fmt::format(R"({{"size":[{},{}],"counts":{}}})", image.height, image.width,
                     json_string(pack_runs(mask, image)));
}

}  // namespace frcnn
