#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ops/convolution/kernels.h"
#include "ops/convolution/winograd_matrices.h"

// Which tiles a Winograd convolution computes, and of what size.

namespace frcnn::cpu::winograd {

struct Tile {
  int image;
  int y;  // of its first output
  int x;
};

// For each cell, whether any of its values is not zero.
inline std::vector<uint8_t> live_cells(const Maps& maps) {
  std::vector<uint8_t> live(maps.cells());
  with_float_or_bf16(maps.type, [&]<typename T>(T) {
    run_ranges(maps.cells(), 1024, [&](int64_t begin, int64_t end) {
      vectorized([&] {
        for (int64_t cell = begin; cell < end; ++cell) {
          const T* values = static_cast<const T*>(maps.data) + cell * maps.channels;
          prefetch_to_l2(values + 16 * maps.channels);
          uint32_t bits = 0;
          for (int first = 0; first < maps.channels && bits == 0; first += kLineWords) {
#pragma omp simd reduction(| : bits)
            for (int lane = 0; lane < kLineWords; ++lane)
              bits |= same_bits<uint32_t>(widen(values[first + lane])) << 1;
          }
          live[cell] = bits != 0 ? 1 : 0;
        }
      });
    });
  });
  return live;
}

template <typename F>
int64_t tile_count(const Maps& maps) {
  return maps.images * divide_up(maps.height, F::Down::kOutputs) * divide_up(maps.width, F::Across::kOutputs);
}

// With a `margin`, only those that have a `live` cell in them or that near.
template <typename F>
std::vector<Tile> list_tiles(const Maps& maps, std::span<const uint8_t> live, std::optional<int> margin) {
  const auto is_live = [&](Tile tile, int reach) {
    for (int y = std::max(tile.y - reach, 0); y < std::min(tile.y + F::Down::kOutputs + reach, maps.height);
         ++y) {
      for (int x = std::max(tile.x - reach, 0);
           x < std::min(tile.x + F::Across::kOutputs + reach, maps.width); ++x) {
        if (live[(int64_t{tile.image} * maps.height + y) * maps.width + x] != 0) return true;
      }
    }
    return false;
  };
  std::vector<Tile> tiles;
  for (int image = 0; image < maps.images; ++image) {
    for (int y = 0; y < maps.height; y += F::Down::kOutputs) {
      for (int x = 0; x < maps.width; x += F::Across::kOutputs) {
        if (!margin || is_live({image, y, x}, *margin)) tiles.push_back({image, y, x});
      }
    }
  }
  return tiles;
}

// Calls `work(F, tiles)` with the tiles that are less work: the smallest, or the largest that the type
// allows.
template <typename Work>
void with_tiles(const Maps& maps, std::optional<int> margin, const Work& work) {
  const std::vector<uint8_t> live = margin ? live_cells(maps) : std::vector<uint8_t>();
  with_float_or_bf16(maps.type, [&]<typename T>(T) {
    constexpr bool kIsFloat = std::is_same_v<T, float>;
    using Large = std::conditional_t<kIsFloat, F6x4, F6x6>;
    // The filters' transform takes as long as 20 tiles. In float32 it counts for each image, so that an
    // image's outputs do not depend on how many others are in its batch.
    const size_t filters = size_t{20} * (kIsFloat ? maps.images : 1);
    const std::vector<Tile> small = list_tiles<F4x4>(maps, live, margin),
                            large = list_tiles<Large>(maps, live, margin);
    if (Large::kPoints * (large.size() + filters) < F4x4::kPoints * (small.size() + filters))
      return work(Large{}, large);
    work(F4x4{}, small);
  });
}

}  // namespace frcnn::cpu::winograd
