// Winograd convolution (Lavin and Gray, 2016). Tiles go in blocks through three passes: they are transformed,
// multiplied point by point, and transformed back. The transformed filters are several times the filters.
// Where they still fit the cache, each thread takes blocks of its own through all passes. Otherwise the
// threads share each pass of a block, and each task transforms its part of the filters anew. Both ways give
// the same bits.

#include <algorithm>
#include <span>
#include <vector>

#include "ops/convolution/kernels.h"
#include "ops/convolution/winograd_tiles.h"

namespace frcnn::cpu {
namespace {

using namespace winograd;

constexpr int kColumnsPerTask = 64;
constexpr int kTilesPerTask = 4;
// A block's size, in the points of its tiles. A shared one repays the filters' transform, and stays in the
// third cache.
constexpr int kOwnPoints = 24 * F6x4::kPoints;
constexpr int kSharedPoints = 144 * F6x4::kPoints;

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

// Of blocks that are about equal.
template <typename F>
int64_t block_size(int64_t tiles, int points = kSharedPoints) {
  return round_up(divide_up(tiles, std::max<int64_t>(1, divide_up(tiles, points / F::kPoints))), kTileRows);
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

// The matrices say how many cells around a tile they read. Beyond the map they are zeros.
template <typename F, const auto& kDown, const auto& kAcross>
void transform_tiles(const Maps& maps, std::span<const Tile> tiles, const Points& points,
                     int first_point = 0) {
  constexpr int kRows = kDown[0].size(), kColumns = kAcross[0].size(),
                kMargin = (kRows - F::Down::kOutputs) / 2;
  const std::vector<float> zeros(maps.channels);
  run_typed(std::ssize(tiles), maps.type, [&]<typename L, typename T>(L, T, int64_t index) {
    const Tile tile = tiles[index];
    Grid<const T*, kRows, kColumns> cells;
    for (int cell = 0; cell < kRows * kColumns; ++cell) {
      const int y = tile.y + cell / kColumns - kMargin, x = tile.x + cell % kColumns - kMargin;
      cells[cell / kColumns][cell % kColumns] = y >= 0 && y < maps.height && x >= 0 && x < maps.width
                                                    ? maps.cell<T>(tile.image, y, x)
                                                    : reinterpret_cast<const T*>(zeros.data());
    }
    const int64_t point_step = points.point_step, channels = maps.channels;
    for (int channel = 0; channel < channels; channel += L::kCount) {
      float* to = points.at<L>(index, channel) + first_point * point_step;
      transform<kDown, kAcross>(
          [&](int row, int column) {
            if (column >= 2 * kMargin)
              prefetch_to_l2(cells[row][column] + channel + F::Across::kOutputs * channels);
            return L::load(cells[row][column] + channel);
          },
          [&](int row, int column, typename L::Floats values) {
            L::store(to + (row * F::Across::kPoints + column) * point_step, values);
          });
    }
  });
}

// The points of one row, each as Panels of `columns` from the filters' column `first` on.
template <typename F, typename L>
void transform_filters(const Panels filters, int row, int first, int columns, const Points& points,
                       int first_point = 0) {
  const int64_t inputs = filters.depth / 9, point_step = points.point_step;
  const std::array<float, 3> weights = F::Down::kFromFilters[row];
  for (int panel = 0; panel < columns; panel += L::kPanelWidth) {
    const float* from = filters.at(0, first + panel);
    float* to = points.at<L>(0, panel) + first_point * point_step;
    const int64_t tap_step = inputs * L::kPanelWidth;
    for (int64_t at = 0; at < tap_step; at += L::kCount) {
      if (panel + at % L::kPanelWidth >= columns) continue;
      std::array<typename L::Floats, 3> half{};
      unrolled<9>([&](int tap) { half[tap % 3] += weights[tap / 3] * L::load(from + tap * tap_step + at); });
      multiply<F::Across::kFromFilters>(half, [&](int column, typename L::Floats values) {
        L::store(to + column * point_step + at, values);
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
  const int64_t parts = divide_up(2 * thread_count(), F::Down::kPoints * groups);
  const auto part_size = static_cast<int>(round_up(divide_up(tiles, parts), kTileRows));
  run_tasks(divide_up(tiles, part_size) * F::Down::kPoints * groups, [&](int64_t task) {
    const auto first = static_cast<int>(task % groups * kColumnsPerTask),
               row = static_cast<int>(task / groups % F::Down::kPoints);
    const auto tile = static_cast<int>(task / groups / F::Down::kPoints * part_size);
    const int columns = std::min(kColumnsPerTask, channels - first);
    const Points transformed(F::Across::kPoints, depth, columns, /*as_panels=*/true);
    with_lanes([&]<typename L>(L) { transform_filters<F, L>(filters, row, first, columns, transformed); });
    for (int column = 0; column < F::Across::kPoints; ++column) {
      gemm({.rows = std::min(part_size, tiles - tile),
            .columns = columns,
            .depth = depth,
            .left = inputs.point(row * F::Across::kPoints + column) + tile * inputs.tile_step,
            .row_step = inputs.tile_step,
            .right = Panels{transformed.point(column), depth}.from(),
            .out = outputs.point(row * F::Across::kPoints + column) + tile * outputs.tile_step + first,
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
      transform<F::Down::kToOutputs, F::Across::kToOutputs>(
          [&](int row, int column) {
            const float* point = from + (row * F::Across::kPoints + column) * point_step;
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
            prefetch_to_l2(to + F::Across::kOutputs * job.channels);
            L::store(to, job.activate(values + bias));
          });
    }
  });
}

template <typename F>
void convolve_in_own_blocks(const Maps& input, std::span<const Tile> tiles, const Panels& filters,
                            const Maps& output, const EpilogueJob& epilogue) {
  const Points transformed(F::kPoints, input.channels, output.channels, /*as_panels=*/true);
  run_tasks(F::Down::kPoints, [&](int row) {
    with_lanes([&]<typename L>(L) {
      transform_filters<F, L>(filters, row, 0, output.channels, transformed, row * F::Across::kPoints);
    });
  });
  const int64_t parts =
      round_up(divide_up(std::ssize(tiles), round_up(kOwnPoints / F::kPoints, kTileRows)), thread_count());
  run_ranges(std::ssize(tiles), round_up(divide_up(std::ssize(tiles), parts), kTileRows),
             [&](int64_t begin, int64_t end) {
               const auto block = tiles.subspan(begin, end - begin);
               // A point's products take the place of an earlier point's inputs, which is still in the cache.
               const Points outputs(F::kPoints + 1, end - begin, std::max(input.channels, output.channels),
                                    /*as_panels=*/false);
               transform_tiles<F, F::Down::kFromInputs, F::Across::kFromInputs>(input, block, outputs, 1);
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
void convolve(const Maps& input, std::span<const Tile> tiles, const Panels& filters, const Maps& output,
              const EpilogueJob& epilogue) {
  if (std::ssize(tiles) < tile_count<F>(input)) {
    with_float_or_bf16(output.type, [&]<typename T>(T) {
      run_ranges(output.cells() * output.channels, 1 << 18, [&](int64_t begin, int64_t end) {
        std::fill(static_cast<T*>(output.data) + begin, static_cast<T*>(output.data) + end, T{});
      });
    });
  }
  if (fits_the_cache<F>(input, output) && std::ssize(tiles) >= 2 * kTileRows * thread_count())
    return convolve_in_own_blocks<F>(input, tiles, filters, output, epilogue);
  const int64_t size = block_size<F>(std::ssize(tiles));
  const Points inputs(F::kPoints, size, input.channels, /*as_panels=*/false),
      outputs(F::kPoints, size, output.channels, /*as_panels=*/false);
  for (int64_t first = 0; first < std::ssize(tiles); first += size) {
    const auto block = tiles.subspan(first, std::min(size, std::ssize(tiles) - first));
    transform_tiles<F, F::Down::kFromInputs, F::Across::kFromInputs>(input, block, inputs);
    multiply_by_filters<F>(inputs, static_cast<int>(block.size()), filters, output.channels, outputs);
    finish_tiles<F>(outputs, block, output, epilogue);
  }
}

// G' [the sum over the tiles of (A y A') * (B' d B)] G, where y is a tile of the gradient.
template <typename F>
void weight_gradient(const Maps& input, const Maps& gradient, std::span<const Tile> tiles, void* of_weight) {
  // Each block adds to all the sums, which costs little while they stay in the cache.
  const int64_t size = block_size<F>(
      std::ssize(tiles), fits_the_cache<F>(input, gradient) ? 2 * kSharedPoints / 3 : kSharedPoints);
  const Points inputs(F::kPoints, size, input.channels, /*as_panels=*/true),
      outputs(F::kPoints, size, gradient.channels, /*as_panels=*/false);
  const Points sums(F::kPoints, gradient.channels, input.channels, /*as_panels=*/false);
  // With no tiles, one empty block gives the zeros.
  for (int64_t first = 0; first == 0 || first < std::ssize(tiles); first += std::max<int64_t>(size, 1)) {
    const auto block = tiles.subspan(first, std::min(size, std::ssize(tiles) - first));
    transform_tiles<F, F::Down::kFromInputs, F::Across::kFromInputs>(input, block, inputs);
    transform_tiles<F, F::Down::kFromOutputs, F::Across::kFromOutputs>(gradient, block, outputs);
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
      transform<F::Down::kToFilters, F::Across::kToFilters>(
          [&](int row, int column) {
            return L::load(from + (row * F::Across::kPoints + column) * point_step);
          },
          [&](int row, int column, typename L::Floats values) {
            L::store(static_cast<T*>(of_weight) + (filter * 9 + row * 3 + column) * channels + channel,
                     values);
          });
    }
  });
}

}  // namespace

void convolve_by_winograd(const Maps& input, const Panels& filters, const Maps& output,
                          const EpilogueJob& epilogue, bool skips_zeros) {
  with_tiles(input, skips_zeros ? std::optional(1) : std::nullopt,
             [&]<typename F>(F, std::span<const Tile> tiles) {
               convolve<F>(input, tiles, filters, output, epilogue);
             });
}

void winograd_weight_gradient(const Maps& input, const Maps& gradient, void* of_weight) {
  with_tiles(gradient, 0, [&]<typename F>(F, std::span<const Tile> tiles) {
    weight_gradient<F>(input, gradient, tiles, of_weight);
  });
}

}  // namespace frcnn::cpu
