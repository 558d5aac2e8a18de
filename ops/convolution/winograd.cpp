// Winograd convolution (Lavin and Gray, 2016). Tiles go in blocks through three passes: they are transformed,
// multiplied point by point, and transformed back. The transformed filters are several times the filters.
// Where they still fit the cache, each thread takes blocks of its own through all passes. Otherwise the
// threads share each pass of a block, and each task transforms its part of the filters anew. Both ways give
// the same bits.

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "ops/convolution/kernels.h"
#include "ops/convolution/winograd_matrices.h"

namespace frcnn::cpu {
namespace {

using namespace winograd;

constexpr int kColumnsPerTask = 64;
constexpr int kTilesPerTask = 4;
constexpr int kOwnBlock = 6 * kTileRows;  // tiles
constexpr int kSharedBlock = 192;         // They repay the filters' transform, and stay in the third cache.

struct Tile {
  int image;
  int y;  // of its first output
  int x;
};

// A matrix of tiles and channels for each point: row-major, or as Panels.
struct Points {
  Points(int count, int64_t tiles, int channels, bool as_panels)
      : tile_step(as_panels ? panel_width() : channels + kLineWords),
        panel_step(as_panels ? tiles * panel_width() : panel_width()),
        // An odd number of lines apart, the points do not compete for a cache's sets.
        point_step((as_panels ? Panels::words(tiles, channels) : tiles * tile_step) | kLineWords),
        words(count * point_step) {}

  template <typename L>
  float* at(int64_t tile, int channel) const {
    return words.data() + tile * tile_step + channel / L::kPanelWidth * panel_step + channel % L::kPanelWidth;
  }
  float* point(int64_t index) const { return words.data() + index * point_step; }

  int64_t tile_step;
  int64_t panel_step;
  int64_t point_step;
  Scratch words;
};

// For each cell, whether any of its values is not zero.
std::vector<uint8_t> live_cells(const Maps& maps) {
  std::vector<uint8_t> live(maps.cells());
  with_float_or_bf16(maps.type, [&]<typename T>(T) {
    run_ranges(maps.cells(), 1024, [&](int64_t begin, int64_t end) {
      vectorized([&] {
        for (int64_t cell = begin; cell < end; ++cell) {
          const T* values = static_cast<const T*>(maps.data) + cell * maps.channels;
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
  return maps.images * divide_up(maps.height, F::kOutputs) * divide_up(maps.width, F::kOutputs);
}

template <typename F>
int64_t cost(const Maps& maps) {
  constexpr int kFilters = 20;  // Their transform takes as long as so many tiles.
  return F::kPoints * (tile_count<F>(maps) + kFilters);
}

// With a `margin`, only those that have a live cell in them or that near.
template <typename F>
std::vector<Tile> list_tiles(const Maps& maps, std::optional<int> margin) {
  const std::vector<uint8_t> live = margin ? live_cells(maps) : std::vector<uint8_t>();
  const auto is_live = [&](Tile tile, int reach) {
    for (int y = std::max(tile.y - reach, 0); y < std::min(tile.y + F::kOutputs + reach, maps.height); ++y) {
      for (int x = std::max(tile.x - reach, 0); x < std::min(tile.x + F::kOutputs + reach, maps.width); ++x) {
        if (live[(int64_t{tile.image} * maps.height + y) * maps.width + x] != 0) return true;
      }
    }
    return false;
  };
  std::vector<Tile> tiles;
  for (int image = 0; image < maps.images; ++image) {
    for (int y = 0; y < maps.height; y += F::kOutputs) {
      for (int x = 0; x < maps.width; x += F::kOutputs) {
        if (!margin || is_live({image, y, x}, *margin)) tiles.push_back({image, y, x});
      }
    }
  }
  return tiles;
}

// Of blocks that are about equal.
int64_t block_size(int64_t tiles) {
  return round_up(divide_up(tiles, std::max<int64_t>(1, divide_up(tiles, kSharedBlock))), kTileRows);
}

// Whether the transformed filters stay in the third cache while the tiles pass.
template <typename F>
bool fits_the_cache(const Maps& input, const Maps& output) {
  return int64_t{F::kPoints} * input.channels * output.channels <= 1 << 20;
}

// Calls `work(L, T, index)` for each index below `count`, with the lanes and the element type.
template <typename Work>
void run_typed(int64_t count, ElementType type, const Work& work) {
  with_float_or_bf16(type, [&](auto element) {
    run_ranges(count, kTilesPerTask, [&](int64_t begin, int64_t end) {
      with_lanes([&](auto lanes) {
        for (int64_t index = begin; index < end; ++index) work(lanes, element, index);
      });
    });
  });
}

// The matrix says how many cells around a tile it reads. Beyond the map they are zeros.
template <typename F, const auto& kMatrix>
void transform_tiles(const Maps& maps, std::span<const Tile> tiles, const Points& points,
                     int first_point = 0) {
  constexpr int kCells = kMatrix[0].size(), kMargin = (kCells - F::kOutputs) / 2;
  const std::vector<float> zeros(maps.channels);
  run_typed(std::ssize(tiles), maps.type, [&]<typename L, typename T>(L, T, int64_t index) {
    const Tile tile = tiles[index];
    Grid<const T*, kCells, kCells> cells;
    for (int cell = 0; cell < kCells * kCells; ++cell) {
      const int y = tile.y + cell / kCells - kMargin, x = tile.x + cell % kCells - kMargin;
      cells[cell / kCells][cell % kCells] = y >= 0 && y < maps.height && x >= 0 && x < maps.width
                                                ? maps.cell<T>(tile.image, y, x)
                                                : reinterpret_cast<const T*>(zeros.data());
    }
    const int64_t point_step = points.point_step, channels = maps.channels;
    for (int channel = 0; channel < channels; channel += L::kCount) {
      float* to = points.at<L>(index, channel) + first_point * point_step;
      transform<kMatrix>(
          [&](int row, int column) {
            if (column >= 2 * kMargin)
              prefetch_to_l2(cells[row][column] + channel + F::kOutputs * channels);
            return L::load(cells[row][column] + channel);
          },
          [&](int row, int column, typename L::Floats values) {
            L::store(to + (row * F::kSide + column) * point_step, values);
          });
    }
  });
}

// The points of one row, each as Panels of `columns` from the filters' column `first` on.
template <typename F, typename L>
void transform_filters(const Panels filters, int row, int first, int columns, const Points& points,
                       int first_point = 0) {
  const int64_t inputs = filters.depth / 9, point_step = points.point_step;
  const std::array<float, 3> weights = F::kFromFilters[row];
  for (int panel = 0; panel < columns; panel += L::kPanelWidth) {
    const float* from = filters.at(0, first + panel);
    float* to = points.at<L>(0, panel) + first_point * point_step;
    const int64_t tap_step = inputs * L::kPanelWidth;
    for (int64_t at = 0; at < tap_step; at += L::kCount) {
      if (panel + at % L::kPanelWidth >= columns) continue;
      std::array<typename L::Floats, 3> half{};
      unrolled<9>([&](int tap) { half[tap % 3] += weights[tap / 3] * L::load(from + tap * tap_step + at); });
      unrolled<F::kSide>([&]<int kColumn>(std::integral_constant<int, kColumn>) {
        L::store(to + kColumn * point_step + at,
                 dot<F::kFromFilters, kColumn>([&](int tap) { return half[tap]; }));
      });
    }
  }
}

template <typename F>
void multiply_by_filters(const Points& inputs, int tiles, const Panels& filters, int channels,
                         const Points& outputs) {
  const auto depth = static_cast<int>(filters.depth / 9);
  const int64_t groups = divide_up(channels, kColumnsPerTask);
  // The tiles are divided only if threads would be left without work.
  const int64_t parts = divide_up(2 * thread_count(), F::kSide * groups);
  const auto part_size = static_cast<int>(round_up(divide_up(tiles, parts), kTileRows));
  run_tasks(divide_up(tiles, part_size) * F::kSide * groups, [&](int64_t task) {
    const auto first = static_cast<int>(task % groups * kColumnsPerTask),
               row = static_cast<int>(task / groups % F::kSide);
    const auto tile = static_cast<int>(task / groups / F::kSide * part_size);
    const int columns = std::min(kColumnsPerTask, channels - first);
    const Points transformed(F::kSide, depth, columns, /*as_panels=*/true);
    with_lanes([&]<typename L>(L) { transform_filters<F, L>(filters, row, first, columns, transformed); });
    for (int column = 0; column < F::kSide; ++column) {
      gemm({.rows = std::min(part_size, tiles - tile),
            .columns = columns,
            .depth = depth,
            .left = inputs.point(row * F::kSide + column) + tile * inputs.tile_step,
            .row_step = inputs.tile_step,
            .right = Panels{transformed.point(column), depth}.from(),
            .out = outputs.point(row * F::kSide + column) + tile * outputs.tile_step + first,
            .out_step = outputs.tile_step});
    }
  });
}

template <typename F>
void finish_tiles(const Points& points, std::span<const Tile> tiles, const Maps& output,
                  const EpilogueJob& epilogue) {
  run_typed(std::ssize(tiles), output.type, [&]<typename L, typename T>(L, T, int64_t index) {
    const Tile tile = tiles[index];
    const EpilogueJob job = epilogue;
    const int rows = output.height - tile.y, columns = output.width - tile.x,
              top = tile.image * output.height + tile.y;
    const int64_t point_step = points.point_step;
    for (int channel = 0; channel < job.channels; channel += L::kCount) {
      using Floats = typename L::Floats;
      const float* from = points.at<L>(index, channel);
      const Floats bias = job.bias != nullptr ? L::load(static_cast<const T*>(job.bias) + channel) : Floats{};
      transform<F::kToOutputs>(
          [&](int row, int column) {
            const float* point = from + (row * F::kSide + column) * point_step;
            prefetch_to_l1(point + 2 * kLineWords);
            return L::load(point);
          },
          [&](int row, int column, Floats values) {
            if (row >= rows || column >= columns) return;
            if (job.residual != nullptr) {
              values += L::load(static_cast<const T*>(job.residual) + channel +
                                job.offset(top + row, tile.x + column, job.residual_shift));
            }
            T* to = static_cast<T*>(job.values) + job.offset(top + row, tile.x + column) + channel;
            prefetch_to_l2(to + F::kOutputs * job.channels);
            L::store(to, job.activate(values + bias));
          });
    }
  });
}

template <typename F>
void convolve_in_own_blocks(const Maps& input, std::span<const Tile> tiles, const Panels& filters,
                            const Maps& output, const EpilogueJob& epilogue) {
  const Points transformed(F::kPoints, input.channels, output.channels, /*as_panels=*/true);
  run_tasks(F::kSide, [&](int row) {
    with_lanes([&]<typename L>(L) {
      transform_filters<F, L>(filters, row, 0, output.channels, transformed, row * F::kSide);
    });
  });
  const int64_t parts = round_up(divide_up(std::ssize(tiles), kOwnBlock), thread_count());
  run_ranges(std::ssize(tiles), round_up(divide_up(std::ssize(tiles), parts), kTileRows),
             [&](int64_t begin, int64_t end) {
               const auto block = tiles.subspan(begin, end - begin);
               // A point's products take the place of an earlier point's inputs, which is still in the cache.
               const Points outputs(F::kPoints + 1, end - begin, std::max(input.channels, output.channels),
                                    /*as_panels=*/false);
               transform_tiles<F, F::kFromInputs>(input, block, outputs, 1);
               for (int point = 0; point < F::kPoints; ++point) {
                 gemm({.rows = static_cast<int>(end - begin),
                       .columns = output.channels,
                       .depth = input.channels,
                       .left = outputs.point(point + 1),
                       .row_step = outputs.tile_step,
                       .right = Panels{transformed.point(point), input.channels}.from(),
                       .out = outputs.point(point),
                       .out_step = outputs.tile_step,
                       .upcoming = {transformed.point(point + 1),
                                    transformed.point(std::min(point + 2, F::kPoints))}});
               }
               finish_tiles<F>(outputs, block, output, epilogue);
             });
}

template <typename F>
void convolve(const Maps& input, const Panels& filters, const Maps& output, const EpilogueJob& epilogue,
              bool skips_zeros) {
  const std::vector<Tile> tiles = list_tiles<F>(input, skips_zeros ? std::optional(1) : std::nullopt);
  if (std::ssize(tiles) < tile_count<F>(input)) {
    with_float_or_bf16(output.type, [&]<typename T>(T) {
      run_ranges(output.cells() * output.channels, 1 << 18, [&](int64_t begin, int64_t end) {
        std::fill(static_cast<T*>(output.data) + begin, static_cast<T*>(output.data) + end, T{});
      });
    });
  }
  if (fits_the_cache<F>(input, output) && std::ssize(tiles) >= 2 * kTileRows * thread_count())
    return convolve_in_own_blocks<F>(input, tiles, filters, output, epilogue);
  const int64_t size = block_size(std::ssize(tiles));
  const Points inputs(F::kPoints, size, input.channels, /*as_panels=*/false),
      outputs(F::kPoints, size, output.channels, /*as_panels=*/false);
  for (int64_t first = 0; first < std::ssize(tiles); first += size) {
    const auto block = std::span(tiles).subspan(first, std::min(size, std::ssize(tiles) - first));
    transform_tiles<F, F::kFromInputs>(input, block, inputs);
    multiply_by_filters<F>(inputs, static_cast<int>(block.size()), filters, output.channels, outputs);
    finish_tiles<F>(outputs, block, output, epilogue);
  }
}

}  // namespace

void convolve_by_winograd(const Maps& input, const Panels& filters, const Maps& output,
                          const EpilogueJob& epilogue, bool skips_zeros) {
  if (input.type == ElementType::kBFloat16 && cost<F6x6>(input) < cost<F4x4>(input))
    return convolve<F6x6>(input, filters, output, epilogue, skips_zeros);
  convolve<F4x4>(input, filters, output, epilogue, skips_zeros);
}

// G' [the sum over the tiles of (A y A') * (B' d B)] G, where y is a tile of the gradient.
void winograd_weight_gradient(const Maps& input, const Maps& gradient, void* of_weight) {
  using F = F4x4;
  const std::vector<Tile> tiles = list_tiles<F>(gradient, 0);
  const int64_t size = block_size(std::ssize(tiles));
  const Points inputs(F::kPoints, size, input.channels, /*as_panels=*/true),
      outputs(F::kPoints, size, gradient.channels, /*as_panels=*/false);
  const Points sums(F::kPoints, gradient.channels, input.channels, /*as_panels=*/false);
  // With no tiles, one empty block gives the zeros.
  for (int64_t first = 0; first == 0 || first < std::ssize(tiles); first += std::max<int64_t>(size, 1)) {
    const auto block = std::span(tiles).subspan(first, std::min(size, std::ssize(tiles) - first));
    transform_tiles<F, F::kFromInputs>(input, block, inputs);
    transform_tiles<F, F::kFromOutputs>(gradient, block, outputs);
    run_tasks(F::kPoints, [&](int64_t point) {
      gemm({.rows = gradient.channels,
            .columns = input.channels,
            .depth = static_cast<int>(block.size()),
            .left = outputs.point(point),
            .row_step = 1,
            .depth_step = outputs.tile_step,
            .right = Panels{inputs.point(point), size}.from(),
            .out = sums.point(point),
            .out_step = sums.tile_step,
            .adds = first > 0});
    });
  }
  run_typed(gradient.channels, input.type, [&]<typename L, typename T>(L, T, int64_t filter) {
    const int64_t channels = input.channels, point_step = sums.point_step;
    for (int channel = 0; channel < channels; channel += L::kCount) {
      const float* from = sums.at<L>(filter, channel);
      transform<F::kToFilters>(
          [&](int row, int column) { return L::load(from + (row * F::kSide + column) * point_step); },
          [&](int row, int column, typename L::Floats values) {
            L::store(static_cast<T*>(of_weight) + (filter * 9 + row * 3 + column) * channels + channel,
                     values);
          });
    }
  });
}

}  // namespace frcnn::cpu
