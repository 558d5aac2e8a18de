// A task takes a strip of cells through all the layers, so that their hidden values never leave its cache.

#include "ops/convolution/gelu.h"
#include "ops/convolution/mlp.h"
#include "ops/convolution/strip.h"
#include "ops/cpu/layer_norm.h"

namespace frcnn::cpu {
namespace {

constexpr int kWeightWords = 40 << 10;

template <typename T, typename Element>
void normalize_strip(const MlpJob& job, int64_t first, int count, const Strip<Element>& normalized) {
  constexpr int kAtOnce = 2 * kTileRows;
  NormalizedCells<float> cells(kAtOnce, job.channels, job.input_bias, job.norm_weight, job.epsilon);
  vectorized([&] {
    for (int row = 0; row < count; row += kAtOnce) {
      const int rows = std::min(kAtOnce, count - row);
      cells.read(static_cast<const T*>(job.input) + (first + row) * job.channels, rows);
      for (int cell = 0; cell < rows; ++cell) cells.write(cell, job.norm_shift, normalized[row + cell]);
    }
  });
}

// `saved` may be null.
template <typename L, typename T, typename Element>
void activate_row(const float* sums, const float* bias, int count, T* saved, Element* activated) {
  for (int run = 0; run < count; run += kGeluRun) {
    gelu_of_run<L>(
        [&](int at) {
          const auto sum = L::load(sums + run + at) + L::load(bias + run + at);
          if (saved != nullptr) L::store(saved + run + at, sum);
          return sum;
        },
        [&](int at, auto value, auto /*slope*/) { L::store_operand(activated + run + at, value); });
  }
}

template <typename T>
void finish_strip(const MlpJob job, int64_t first, int count, const Strip<float>& sums, const T* residual,
                  T* output) {
  using L = Lanes<kMlpChannels>;
  for (int row = 0; row < count; ++row) {
    const float factor = job.factor(first + row);
    const float* own = sums[row];
    const int64_t start = (first + row) * job.channels;
    for (int at = 0; at < job.channels; at += L::kCount) {
      const auto branch = (L::load(own + at) + L::load(job.fc2_bias + at)) * L::load(job.scale + at);
      L::store(output + start + at, L::load(residual + start + at) + factor * branch);
    }
  }
}

template <typename T, typename Element>
void run_strip(const MlpJob& job, int64_t first, int count, const T* residual, T* output) {
  constexpr int kPerWord = Strip<Element>::kPerWord;
  const int at_once = hidden_at_once(job.channels, kWeightWords);
  const Strip<Element> normalized(count, job.channels), activated(count, at_once);
  const Strip<float> fc1_sums(kTileRows, at_once), fc2_sums(count, job.channels);
  const int64_t panels = divide_up(job.channels, job.fc2.width);
  const auto last = static_cast<int>(round_up(job.hidden, job.fc1.width));
  normalize_strip<T>(job, first, count, normalized);
  for (int begin = 0; begin < job.hidden; begin += at_once) {
    const int columns = std::min(at_once, job.hidden - begin);
    // The tiles take turns at fc2's panels.
    const auto of_fc2 = [&](int tile) {
      const int64_t column = tile % panels * job.fc2.width;
      const Upcoming panel{job.fc2.at(begin / kPerWord, column),
                           job.fc2.at((begin + columns) / kPerWord, column)};
      return at_once < job.hidden ? panel.part(tile / panels, divide_up(count, kTileRows * panels))
                                  : Upcoming{};
    };
    for (int row = 0; row < count; row += kTileRows) {
      const int rows = std::min(kTileRows, count - row);
      multiply_strip(normalized, row, rows, job.channels, job.fc1.from(0, begin), columns, fc1_sums,
                     /*adds=*/false, of_fc2(row / kTileRows));
      with_lanes([&]<typename L>(L) {
        auto* saved = static_cast<T*>(job.before_gelu);
        for (int cell = 0; cell < rows; ++cell) {
          activate_row<L>(fc1_sums[cell], job.fc1_bias + begin, columns,
                          saved != nullptr ? saved + (first + row + cell) * job.hidden + begin : nullptr,
                          activated[row + cell]);
        }
      });
    }
    multiply_strip(
        activated, 0, count, columns, job.fc2.from(begin / kPerWord, 0), job.channels, fc2_sums,
        /*adds=*/begin > 0,
        {job.fc1.at(0, std::min(begin + at_once, last)), job.fc1.at(0, std::min(begin + 2 * at_once, last))});
  }
  vectorized([&] { finish_strip(job, first, count, fc2_sums, residual, output); });
}

}  // namespace

void mlp_forward(const MlpJob& job, const void* residual, void* output) {
  // High strips repay their set-up better, as long as each thread still has many.
  const int64_t of_thread = job.cells / thread_count();
  const int64_t most = std::clamp<int64_t>(of_thread / 16, 10 * kTileRows, 40 * kTileRows);
  const int64_t height = round_up(std::clamp<int64_t>(of_thread / 2, 2 * kTileRows, most), kTileRows);
  with_strip_types(job.type, [&]<typename T, typename Element>(T, Element) {
    run_ranges(job.cells, height, [&](int64_t begin, int64_t end) {
      run_strip<T, Element>(job, begin, static_cast<int>(end - begin), static_cast<const T*>(residual),
                            static_cast<T*>(output));
    });
  });
}

}  // namespace frcnn::cpu
