// A task takes a tile of the map, one vector of its channels at a time. It copies that with its margin into
// the first cache as floats, so that the loops have constant offsets and no borders.

#include <algorithm>
#include <vector>

#include "ops/convolution/kernels.h"
#include "ops/convolution/lanes.h"

namespace frcnn::cpu {
namespace {

constexpr int kSide = kDepthwiseSide, kReach = kSide / 2, kTaps = kSide * kSide;
constexpr int kRun = 8;  // With a row of the window, the sums of so many cells fill AVX2's registers.
constexpr int kHeight = 12, kWidth = 5 * kRun, kChannels = 48;  // of a tile
constexpr int kPitch = kWidth + 2 * kReach;
constexpr int kCopyWords = (kHeight + 2 * kReach) * kPitch * kLineWords;

struct Tile {
  int image, top, left, channel;
  int rows, columns, channels;
};

// The channels change slowest, so that tasks which run at once write different cache lines.
struct Tiling {
  const Maps& maps;
  int64_t across = divide_up(maps.width, kWidth);
  int64_t down = divide_up(maps.height, kHeight);
  int64_t places = maps.images * down * across;

  int64_t count() const { return places * divide_up(maps.channels, kChannels); }

  Tile at(int64_t index) const {
    const auto left = static_cast<int>(index % across * kWidth);
    const auto top = static_cast<int>(index / across % down * kHeight);
    const auto channel = static_cast<int>(index / places * kChannels);
    return {static_cast<int>(index % places / across / down),
            top,
            left,
            channel,
            std::min(kHeight, maps.height - top),
            std::min(kWidth, maps.width - left),
            std::min(kChannels, maps.channels - channel)};
  }
};

// Calls `body(lanes, channel)` for vectors that cover the tile's channels.
template <typename Body>
void for_vectors(const Tile& tile, const Body& body) {
  with_lanes([&]<typename L>(L lanes) {
    int done = 0;
    for (; done + L::kCount <= tile.channels; done += L::kCount) body(lanes, tile.channel + done);
    if constexpr (L::kCount > kDepthwiseChannels) {
      if (done < tile.channels) body(Lanes<kDepthwiseChannels>{}, tile.channel + done);
    }
  });
}

// Rows of kPitch vectors, up to a whole run. Cells beyond the map are zeros.
template <typename L, typename T>
void copy_tile(const Maps maps, const Tile tile, int channel, int margin, float* copy) {
  const int left = tile.left - margin, width = static_cast<int>(round_up(tile.columns, kRun)) + 2 * margin;
  for (int y = tile.top - margin; y < tile.top + tile.rows + margin; ++y, copy += kPitch * L::kCount) {
    int x = 0;
    if (y >= 0 && y < maps.height) {
      for (; x < -left; ++x) L::store(copy + x * L::kCount, typename L::Floats{});
      const T* from = maps.cell<T>(tile.image, y, left + x) + channel;
      for (const int end = std::min(width, maps.width - left); x < end; ++x, from += maps.channels)
        L::store(copy + x * L::kCount, L::load(from));
    }
    for (; x < width; ++x) L::store(copy + x * L::kCount, typename L::Floats{});
  }
}

// Calls `step(cell, tap, values)` for each cell of a run and each tap of a window's row, with one load for
// each of the `row`'s vectors.
template <typename L, typename Step>
void slide(const float* row, const Step& step) {
  unrolled<kRun + kSide - 1>([&]<int kAt>(std::integral_constant<int, kAt>) {
    const typename L::Floats values = L::load(row + kAt * L::kCount);
    unrolled<kSide>([&]<int kTap>(std::integral_constant<int, kTap>) {
      if constexpr (kAt >= kTap && kAt - kTap < kRun) step(kAt - kTap, kTap, values);
    });
  });
}

// `filters` is [kTaps, lanes].
template <typename L, typename T>
void filter_tile(const float* copy, const float* filters, const Tile tile, int channel, const Maps output) {
  for (int y = 0; y < tile.rows; ++y) {
    for (int x = 0; x < tile.columns; x += kRun) {
      std::array<typename L::Floats, kRun> sums{};
#pragma GCC unroll 1
      for (int row = 0; row < kSide; ++row) {
        std::array<typename L::Floats, kSide> taps;
        unrolled<kSide>([&](int tap) { taps[tap] = L::load(filters + (row * kSide + tap) * L::kCount); });
        slide<L>(copy + ((y + row) * kPitch + x) * L::kCount,
                 [&](int cell, int tap, auto values) { sums[cell] += taps[tap] * values; });
      }
      T* to = output.cell<T>(tile.image, tile.top + y, tile.left + x) + channel;
      unrolled<kRun>([&](int cell) {
        if (x + cell < tile.columns) L::store(to + cell * output.channels, sums[cell]);
      });
    }
  }
}

// For each tap, the sum over the tile of `centres` times what the tap sees of `copy`. `sums` is
// [kTaps, kChannels].
template <typename L>
void correlate_tile(const float* copy, const float* centres, const Tile tile, float* sums) {
  for (int row = 0; row < kSide; ++row) {
    std::array<typename L::Floats, kSide> of_tap{};
    for (int y = 0; y < tile.rows; ++y) {
      for (int x = 0; x < tile.columns; x += kRun) {
        std::array<typename L::Floats, kRun> run;
        unrolled<kRun>([&](int cell) { run[cell] = L::load(centres + (y * kPitch + x + cell) * L::kCount); });
        slide<L>(copy + ((y + row) * kPitch + x) * L::kCount,
                 [&](int cell, int tap, auto values) { of_tap[tap] += run[cell] * values; });
      }
    }
    unrolled<kSide>([&](int tap) { L::store(sums + (row * kSide + tap) * kChannels, of_tap[tap]); });
  }
}

// The backward pass is the forward one with the filters flipped. It also correlates the gradient with
// `input`, for which `sums` has room for each tile.
template <typename T>
void filter_maps(const Maps& from, const T* weight, const Maps& to, const Maps* input, float* sums) {
  const Tiling tiling{from};
  run_tasks(tiling.count(), [&](int64_t index) {
    const Tile tile = tiling.at(index);
    const Scratch copy(kCopyWords), centres(input != nullptr ? kCopyWords : 0), filters(kTaps * kLineWords);
    for_vectors(tile, [&]<typename L>(L, int channel) {
      for (int lane = 0; lane < L::kCount; ++lane) {
        for (int tap = 0; tap < kTaps; ++tap) {
          filters.data()[(input != nullptr ? kTaps - 1 - tap : tap) * L::kCount + lane] =
              widen(weight[(channel + lane) * kTaps + tap]);
        }
      }
      copy_tile<L, T>(from, tile, channel, kReach, copy.data());
      filter_tile<L, T>(copy.data(), filters.data(), tile, channel, to);
      if (input == nullptr) return;
      copy_tile<L, T>(*input, tile, channel, 0, centres.data());
      correlate_tile<L>(copy.data(), centres.data(), tile,
                        sums + index * kTaps * kChannels + channel - tile.channel);
    });
  });
}

template <typename T>
void add_up_tiles(const Tiling& tiling, const float* sums, T* of_weight) {
  run_ranges(tiling.maps.channels, kChannels, [&](int64_t begin, int64_t end) {
    const auto count = static_cast<int>(end - begin);
    std::vector<float> totals(size_t{kTaps} * kChannels);
    vectorized([&] {
      const float* own = sums + begin * tiling.places * kTaps;
      for (int64_t row = 0; row < tiling.places * kTaps; ++row, own += kChannels) {
        float* total = &totals[row % kTaps * kChannels];
        for (int i = 0; i < count; ++i) total[i] += own[i];
      }
    });
    for (int i = 0; i < count * kTaps; ++i)
      of_weight[begin * kTaps + i] = narrow<T>(totals[(kTaps - 1 - i % kTaps) * kChannels + i / kTaps]);
  });
}

}  // namespace

void convolve_depthwise(const Maps& input, const void* weight, const Maps& output) {
  with_float_or_bf16(input.type, [&]<typename T>(T) {
    filter_maps(input, static_cast<const T*>(weight), output, nullptr, nullptr);
  });
}

void depthwise_gradients(const Maps& input, const void* weight, const Maps& gradient, const Maps& of_input,
                         void* of_weight) {
  const Tiling tiling{gradient};
  const Scratch sums(tiling.count() * kTaps * kChannels);
  with_float_or_bf16(input.type, [&]<typename T>(T) {
    filter_maps(gradient, static_cast<const T*>(weight), of_input, &input, sums.data());
    add_up_tiles(tiling, sums.data(), static_cast<T*>(of_weight));
  });
}

}  // namespace frcnn::cpu
