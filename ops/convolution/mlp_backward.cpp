// A task takes a share of the cells back through all the layers, a strip at a time, and sums the weights'
// gradients over them. The shares follow from the shape alone, and are added up in their order.

#include <bit>

#include "ops/convolution/gelu.h"
#include "ops/convolution/mlp.h"
#include "ops/convolution/strip.h"
#include "ops/cpu/layer_norm.h"

namespace frcnn::cpu {
namespace {

constexpr int kCells = 20 * kTileRows;  // of a strip
constexpr int kWeightWords = 24 << 10;
constexpr int kMostShares = 16;

// Where the sums of one share lie. Those of the fc2 layer are without the layer scale.
struct ShareLayout {
  const MlpJob& job;
  int64_t fc1_step = round_up(job.channels, kLineWords);
  int64_t fc2 = job.hidden * fc1_step;
  int64_t fc1_bias = fc2 + int64_t{job.channels} * job.hidden;
  int64_t fc2_bias = fc1_bias + job.hidden;
  int64_t norm = fc2_bias + job.channels;
  int64_t size = round_up(norm + kCellSums * job.channels, kLineWords);
};

// A strip that is also multiplied along its rows, for which bf16 needs a copy with pairs of rows.
template <typename Element>
class Operand : public Strip<Element> {
 public:
  static constexpr bool kHasPairs = Strip<Element>::kPerWord == 2;

  explicit Operand(int columns)
      : Strip<Element>(kCells, columns), pairs_(kHasPairs ? kCells / 2 : 0, columns) {
    // A product reads whole vectors, and what lies beyond the columns must not slow it.
    for (int row = 0; row < kCells / Strip<Element>::kPerWord && columns % kLineWords != 0; ++row)
      std::fill(steps()[row] + columns, steps()[row] + round_up(columns, kLineWords), 0.0F);
  }

  const Strip<float>& steps() const {
    if constexpr (kHasPairs) {
      return pairs_;
    } else {
      return *this;
    }
  }

  // After its rows have been written.
  void update_steps([[maybe_unused]] int rows, [[maybe_unused]] int columns) const {
    if constexpr (kHasPairs) {
      if (rows % 2 != 0) std::fill_n((*this)[rows], columns, BFloat16{});
      vectorized([&] {
        for (int row = 0; row < rows; row += 2) {
          const BFloat16 *first = (*this)[row], *second = (*this)[row + 1];
          float* to = pairs_[row / 2];
#pragma omp simd
          for (int i = 0; i < columns; ++i)
            to[i] = same_bits<float>(uint32_t{first[i].bits} | uint32_t{second[i].bits} << 16);
        }
      });
    }
  }

 private:
  Strip<float> pairs_;
};

template <typename T, typename Element>
class Share {
 public:
  Share(const MlpJob& job, float* sums) : job_(job), sums_(sums) {
    std::fill(sums + layout_.fc1_bias, sums + layout_.size, 0.0F);
  }

  void add_strip(int64_t first, int count, const T* gradient, T* of_input) {
    vectorized([&] { read_strip(first, count, gradient); });
    normalized_.update_steps(count, job_.channels);
    of_branch_.update_steps(count, job_.channels);
    for (int begin = 0; begin < job_.hidden; begin += at_once_) {
      const int columns = std::min(at_once_, job_.hidden - begin);
      through_gelu(first, count, begin, columns);
      add_weight_gradient(of_branch_, job_.channels, activated_, columns, count, layout_.fc2 + begin,
                          job_.hidden);
      add_weight_gradient(of_hidden_, columns, normalized_, job_.channels, count, begin * layout_.fc1_step,
                          layout_.fc1_step);
      multiply_strip(of_hidden_, 0, count, columns, job_.fc1.from(begin / kPerWord, 0), job_.channels,
                     of_normalized_, /*adds=*/begin > 0);
    }
    vectorized([&] {
      for (int row = 0; row < count; ++row)
        cells_.differentiate(row, of_normalized_[row], of_input + (first + row) * job_.channels,
                             sums_ + layout_.norm);
    });
    has_sums_ = true;
  }

 private:
  static constexpr int kPerWord = Strip<Element>::kPerWord;

  void read_strip(int64_t first, int count, const T* gradient) {
    using L = Lanes<kMlpChannels>;
    const int channels = job_.channels;
    const float* scale = job_.scale;
    float* of_bias = sums_ + layout_.fc2_bias;
    cells_.read(static_cast<const T*>(job_.input) + first * channels, count);
    for (int row = 0; row < count; ++row) {
      cells_.write(row, job_.norm_shift, normalized_[row]);
      const float factor = job_.factor(first + row);
      const T* from = gradient + (first + row) * channels;
      Element *of_branch = of_branch_[row], *of_fc2 = of_fc2_[row];
      for (int at = 0; at < channels; at += L::kCount) {
        const auto values = factor * L::load(from + at);
        L::store(of_branch + at, values);
        L::store(of_fc2 + at, values * L::load(scale + at));
        L::store(of_bias + at, L::load(of_bias + at) + values);
      }
    }
  }

  // Fills `activated_` and `of_hidden_`.
  void through_gelu(int64_t first, int count, int begin, int columns) {
    const T* saved = static_cast<const T*>(job_.before_gelu) + first * job_.hidden + begin;
    float* of_bias = sums_ + layout_.fc1_bias + begin;
    for (int row = 0; row < count; row += kTileRows) {
      const int rows = std::min(kTileRows, count - row);
      multiply_strip(of_fc2_, row, rows, job_.channels, job_.fc2.from(0, begin), columns, of_activated_);
      with_lanes([&]<typename L>(L) {
        const int64_t hidden = job_.hidden;
        for (int cell = 0; cell < rows; ++cell) {
          const T* from = saved + (row + cell) * hidden;
          const float* of_activated = of_activated_[cell];
          Element *activated = activated_[row + cell], *of_hidden = of_hidden_[row + cell];
          for (int run = 0; run < columns; run += kGeluRun) {
            gelu_of_run<L>(
                [&](int at) {
                  prefetch_to_l2(from + kTileRows * hidden + run + at);
                  return L::load(from + run + at);
                },
                [&](int at, auto value, auto slope) {
                  const auto gradient = slope * L::load(of_activated + run + at);
                  L::store_operand(activated + run + at, value);
                  L::store_operand(of_hidden + run + at, gradient);
                  L::store(of_bias + run + at, L::load(of_bias + run + at) + gradient);
                });
          }
        }
      });
    }
    activated_.update_steps(count, columns);
    of_hidden_.update_steps(count, columns);
  }

  void add_weight_gradient(const Operand<Element>& left, int rows, const Operand<Element>& right, int columns,
                           int count, int64_t offset, int64_t step) const {
    gemm({.rows = rows,
          .columns = columns,
          .depth = static_cast<int>(divide_up(count, kPerWord)),
          .left = left.steps().words(),
          .row_step = 1,
          .depth_step = left.steps().step(),
          .right = {right.steps().words(), right.steps().step(), 1},
          .out = sums_ + offset,
          .out_step = step,
          .adds = has_sums_,
          .has_pairs = kPerWord == 2});
  }

  const MlpJob& job_;
  float* sums_;
  bool has_sums_ = false;
  ShareLayout layout_{job_};
  int at_once_ = hidden_at_once(job_.channels, kWeightWords);
  NormalizedCells<float> cells_{kCells, job_.channels, job_.input_bias, job_.norm_weight, job_.epsilon};
  Operand<Element> normalized_{job_.channels};
  Operand<Element> activated_{at_once_};
  // The gradients, from the block's end to its start.
  Operand<Element> of_branch_{job_.channels};
  Strip<Element> of_fc2_{kCells, job_.channels};
  Strip<float> of_activated_{kTileRows, at_once_};
  Operand<Element> of_hidden_{at_once_};
  Strip<float> of_normalized_{kCells, job_.channels};
};

// Adds the other shares' sums to the first one's, and returns those.
const float* add_shares(float* sums, int64_t count, int64_t shares, int64_t share_step) {
  for (int64_t share = 1; share < shares; ++share) {
    const float* other = sums + share * share_step;
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) sums[i] += other[i];
  }
  return sums;
}

// The scale's gradient follows from the fc2 layer's, so the forward pass need not save that layer's
// output.
template <typename T>
void finish(const MlpJob& job, float* sums, int64_t shares, const T* fc2_weight, const MlpGradients& of) {
  const ShareLayout layout{job};
  const int64_t channels = job.channels, hidden = job.hidden, ratio = hidden / channels;
  add_shares(sums + layout.fc1_bias, layout.size - layout.fc1_bias, shares, layout.size);
  std::copy_n(sums + layout.fc1_bias, hidden, of.fc1_bias);
  std::copy_n(sums + layout.norm, kCellSums * channels, of.norm);
  run_ranges(channels, kMlpChannels, [&](int64_t begin, int64_t end) {
    vectorized([&] {
      const int64_t step = layout.fc1_step;
      const float* fc1 =
          add_shares(sums + begin * ratio * step, (end - begin) * ratio * step, shares, layout.size);
      for (int64_t row = begin * ratio; row < end * ratio; ++row, fc1 += step)
        std::transform(fc1, fc1 + channels, static_cast<T*>(of.fc1) + row * channels, narrow<T>);
      const float* unscaled =
          add_shares(sums + layout.fc2 + begin * hidden, (end - begin) * hidden, shares, layout.size);
      for (int64_t row = begin; row < end; ++row, unscaled += hidden) {
        const float scale = job.scale[row], of_bias = sums[layout.fc2_bias + row];
        const T* weight = fc2_weight + row * hidden;
        T* of_weight = static_cast<T*>(of.fc2) + row * hidden;
        float of_scale = 0;
#pragma omp simd reduction(+ : of_scale)
        for (int64_t i = 0; i < hidden; ++i) {
          of_scale += unscaled[i] * widen(weight[i]);
          of_weight[i] = narrow<T>(scale * unscaled[i]);
        }
        of.scale[row] = of_scale + of_bias * job.fc2_bias[row];
        of.fc2_bias[row] = scale * of_bias;
      }
    });
  });
}

}  // namespace

void mlp_backward(const MlpJob& job, const void* fc2_weight, const void* gradient, const MlpGradients& of) {
  // A share's sums are as large as the weights, so it must have cells enough to repay them.
  const auto shares = static_cast<int64_t>(
      std::bit_floor<uint64_t>(std::clamp<int64_t>(job.cells * 4 / (3 * job.channels), 1, kMostShares)));
  const int64_t size = ShareLayout{job}.size;
  const Scratch sums(shares * size);
  if (job.cells == 0) std::fill_n(sums.data(), size, 0.0F);
  with_strip_types(job.type, [&]<typename T, typename Element>(T, Element) {
    run_tasks(shares, [&](int64_t index) {
      Share<T, Element> share(job, sums.data() + index * size);
      const int64_t begin = job.cells * index / shares, end = job.cells * (index + 1) / shares;
      const int64_t height =
          round_up(divide_up(end - begin, std::max<int64_t>(1, divide_up(end - begin, kCells))), kTileRows);
      for (int64_t first = begin; first < end; first += height) {
        share.add_strip(first, static_cast<int>(std::min(height, end - first)),
                        static_cast<const T*>(gradient), static_cast<T*>(of.input));
      }
    });
    finish(job, sums.data(), shares, static_cast<const T*>(fc2_weight), of);
  });
}

}  // namespace frcnn::cpu
