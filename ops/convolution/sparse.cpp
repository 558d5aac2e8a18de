// A task takes a band of the result's columns. It copies a few rows of the right operand's band into the
// first cache, and each of the left one's rows then adds those that its nonzeros name.

#include <algorithm>
#include <span>
#include <vector>

#include "ops/convolution/gemm.h"
#include "ops/convolution/lanes.h"

namespace frcnn::cpu {
namespace {

constexpr int kVectors = 12;       // of a band
constexpr int kBlockWords = 6144;  // of the copy
constexpr int kGroupRows = 512;    // whose sums stay in the second cache

struct Nonzero {
  int offset;  // of its row in the copy
  float value;
};

// Those of a group of rows within a block of steps.
struct Nonzeros {
  std::unique_ptr<Nonzero[]> all;
  std::vector<int> counts;  // of each row
};

template <typename T>
Nonzeros list_nonzeros(const T* first, int rows, int64_t row_step, int steps, int64_t depth_step, int band) {
  Nonzeros found{std::make_unique_for_overwrite<Nonzero[]>(static_cast<size_t>(rows) * steps),
                 std::vector<int>(rows)};
  Nonzero* next = found.all.get();
  for (int row = 0; row < rows; ++row) {
    const Nonzero* start = next;
    for (int step = 0; step < steps; ++step) {
      const float value = widen(first[row * row_step + step * depth_step]);
      *next = {step * band, value};
      next += value != 0 ? 1 : 0;
    }
    found.counts[row] = static_cast<int>(next - start);
  }
  return found;
}

// Adds to `sums`, or with `starts` writes them. It calls `after(row)` when a row is done.
template <typename L, typename After>
void add_block(const Nonzeros& nonzeros, const float* copy, bool starts, float* sums, const After& after) {
  constexpr int kBand = kVectors * L::kCount;
  const Nonzero* next = nonzeros.all.get();
  for (int row = 0; const int count : nonzeros.counts) {
    std::array<typename L::Floats, kVectors> own;
    unrolled<kVectors>(
        [&](int i) { own[i] = starts ? typename L::Floats{} : L::load(sums + i * L::kCount); });
    unrolled<kBand / kLineWords>([&](int line) { prefetch_to_l1(sums + kBand + line * kLineWords); });
    for (const Nonzero* end = next + count; next != end; ++next) {
      const float* from = copy + next->offset;
      unrolled<kVectors>([&](int i) { own[i] += next->value * L::load(from + i * L::kCount); });
    }
    unrolled<kVectors>([&](int i) { L::store(sums + i * L::kCount, own[i]); });
    after(row++);
    sums += kBand;
  }
}

// `right` and `out` point at the band, and their rows are `step` apart.
template <typename L, typename T>
void multiply_band(std::span<const Nonzeros> blocks, int depth, const T* right, int columns, int64_t step,
                   T* out) {
  constexpr int kBand = kVectors * L::kCount, kSteps = kBlockWords / kBand;
  constexpr int kLine = kLineWords * sizeof(float) / sizeof(T), kLines = divide_up(kBand, kLine);
  const Scratch copy(kBlockWords), sums(kGroupRows * kBand);
  std::fill_n(copy.data(), kBlockWords, 0.0F);
  for (int first = 0; const Nonzeros& block : blocks) {
    for (int row = 0; row < std::min(kSteps, depth - first); ++row) {
      const T* from = right + (first + row) * step;
      for (int i = 0; i < columns; ++i) copy.data()[row * kBand + i] = widen(from[i]);
    }
    const bool starts = first == 0, finishes = (first += kSteps) >= depth;
    add_block<L>(block, copy.data(), starts, sums.data(), [&](int row) {
      if (!finishes) return prefetch_to_l2(right + (first + row / kLines) * step + row % kLines * kLine);
      unrolled<kLines>([&](int line) { prefetch_to_l1(out + (row + 4) * step + line * kLine); });
      const float* own = sums.data() + row * kBand;
      for (int i = 0; i < columns; ++i) out[row * step + i] = narrow<T>(own[i]);
    });
  }
}

}  // namespace

// Each nonzero costs about one and a half times what it does in a dense product of floats. With AVX-512 on a
// Zen 5, both take equally long at 0.6. The share for pairs is an estimate.
bool is_sparse_enough(const Rows& left, int64_t columns) {
  constexpr int kLeastColumns = 1024;  // They repay the listing.
  if (columns < kLeastColumns || usable_vectors() == Vectors::kBaseline) return false;
  const bool has_pairs = left.type == ElementType::kBFloat16 && multiplies_bf16();
  const double most = has_pairs ? 0.2 : usable_vectors() == Vectors::kAvx512 ? 0.6 : 0.55;
  int64_t nonzeros = 0;
  with_float_or_bf16(left.type, [&]<typename T>(T) {
    vectorized([&] {
      for (int row = 0; row < left.count; ++row) {
        const T* values = static_cast<const T*>(left.data) + row * left.step;
        nonzeros += std::count_if(values, values + left.length, [](T value) { return widen(value) != 0; });
      }
    });
  });
  return static_cast<double>(nonzeros) < most * left.count * left.length;
}

void multiply_sparse(const Rows& left, bool transposes, const Rows& right, void* out) {
  int band = 0;
  with_lanes([&]<typename L>(L) { band = kVectors * L::kCount; });
  const int rows = transposes ? left.length : left.count, depth = right.count, steps = kBlockWords / band;
  const int64_t row_step = transposes ? 1 : left.step, depth_step = transposes ? left.step : 1;
  const int64_t groups = divide_up(rows, kGroupRows), blocks = divide_up(depth, steps),
                bands = divide_up(right.length, band);
  std::vector<Nonzeros> lists(groups * blocks);
  with_float_or_bf16(left.type, [&]<typename T>(T) {
    run_tasks(std::ssize(lists), [&](int64_t index) {
      const auto row = static_cast<int>(index / blocks * kGroupRows),
                 step = static_cast<int>(index % blocks * steps);
      lists[index] = list_nonzeros(static_cast<const T*>(left.data) + row * row_step + step * depth_step,
                                   std::min(kGroupRows, rows - row), row_step, std::min(steps, depth - step),
                                   depth_step, band);
    });
    run_tasks(groups * bands, [&](int64_t task) {
      const auto column = static_cast<int>(task % bands * band);
      with_lanes([&]<typename L>(L) {
        multiply_band<L>(std::span(lists).subspan(task / bands * blocks, blocks), depth,
                         static_cast<const T*>(right.data) + column, std::min(band, right.length - column),
                         right.step, static_cast<T*>(out) + task / bands * kGroupRows * right.step + column);
      });
    });
  });
}

}  // namespace frcnn::cpu
