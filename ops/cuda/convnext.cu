// A block takes a run of cells. A thread keeps to one pack of channels, and so holds that pack's parameters
// and the sums of their gradients in registers. A second kernel adds up the blocks' sums.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kLeastRun = 8;
constexpr int kLongestRun = 256;
constexpr int kEnoughBlocks = 512;
constexpr int kSumWarps = 32;

struct Runs {
  int length;
  float* sums;  // [blocks, sums of the op, channels]

  __device__ int64_t first() const { return int64_t{blockIdx.x} * length; }
  __device__ int count(const CellJob& job) const {
    return static_cast<int>(smaller<int64_t>(length, job.cells - first()));
  }
};

// Of one element.
struct Operands {
  float input;  // with the bias
  float other;  // the gradient, or in the forward pass the residual
  float weight;
  float shift;
};

// `op(cell of the run, Operands, sums)` gives an element of the output, and adds to the sums after the first.
template <typename T, int kPack, int kSums, typename Op>
__device__ __forceinline__ void over_run(const CellJob& job, const Runs& runs, const Op& op) {
  const int packs = job.channels / kPack;
  const int across = smaller(packs, kThreads);
  const int down = kThreads / across;
  const int count = runs.count(job);
  for (int first_pack = 0; first_pack < packs; first_pack += across) {
    const int channel = (first_pack + thread_index() % across) * kPack;
    float sums[kPack][kCellSums] = {};
    if (channel < job.channels && thread_index() < across * down) {
      const Floats<kPack> bias = load_or_zeros<kPack, T>(job.bias, channel);
      const Floats<kPack> weight = load_or_zeros<kPack, float>(job.weight, channel);
      const Floats<kPack> shift = load_or_zeros<kPack, float>(job.shift, channel);
      for (int cell = thread_index() / across; cell < count; cell += down) {
        const int64_t offset = (runs.first() + cell) * job.channels + channel;
        Floats<kPack> values = load<kPack>(static_cast<const T*>(job.input) + offset);
        const Floats<kPack> other = load_or_zeros<kPack, T>(kSums > 0 ? job.gradient : job.residual, offset);
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          values.at[i] =
              op(cell, Operands{values.at[i] + bias.at[i], other.at[i], weight.at[i], shift.at[i]}, sums[i]);
          sums[i][kOfBias] += values.at[i];
        }
        store(static_cast<T*>(job.output) + offset, values);
      }
    }
    if constexpr (kSums > 0) {
      __shared__ float of_thread[kSums * kPack][kThreads];
#pragma unroll
      for (int i = 0; i < kSums * kPack; ++i) of_thread[i][thread_index()] = sums[i % kPack][i / kPack];
      __syncthreads();
      for (int item = thread_index(); item < kSums * kPack * across; item += kThreads) {
        const int slot = item / across;
        const int pack = item % across;
        if (first_pack + pack >= packs) continue;
        float total = 0;
        for (int row = 0; row < down; ++row) total += of_thread[slot][row * across + pack];
        runs.sums[(int64_t{blockIdx.x} * kSums + slot / kPack) * job.channels + (first_pack + pack) * kPack +
                  slot % kPack] = total;
      }
      __syncthreads();
    }
  }
}

// What LayerNorm needs to know of a cell. The last two are means over the channels, for the backward pass.
struct CellMoments {
  float mean;
  float inverse_deviation;
  float gradient;  // times the weight
  float product;   // of that and the normalized input
};

// `lanes` neighbouring threads share the cell. The second pass over it reads the cache.
template <typename T, int kPack, bool kBackward>
__device__ __forceinline__ CellMoments moments_of(const CellJob& job, int64_t cell, int lanes) {
  const int64_t start = cell * job.channels;
  const int first = thread_index() % lanes * kPack;
  const auto input_at = [&](int channel) {
    Floats<kPack> values = load<kPack>(static_cast<const T*>(job.input) + start + channel);
    values.add(load_or_zeros<kPack, T>(job.bias, channel), 1);
    return values;
  };
  const auto mean_of = [&](float sum) { return warp_sum(sum, lanes) / static_cast<float>(job.channels); };
  float sum = 0;
  for (int channel = first; channel < job.channels; channel += lanes * kPack) {
    const Floats<kPack> values = input_at(channel);
#pragma unroll
    for (int i = 0; i < kPack; ++i) sum += values.at[i];
  }
  CellMoments moments{mean_of(sum), 0, 0, 0};
  float squares = 0;
  for (int channel = first; channel < job.channels; channel += lanes * kPack) {
    const Floats<kPack> values = input_at(channel);
    const Floats<kPack> gradient =
        load_or_zeros<kPack, T>(kBackward ? job.gradient : nullptr, start + channel);
    const Floats<kPack> weight = load_or_zeros<kPack, float>(kBackward ? job.weight : nullptr, channel);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float centred = values.at[i] - moments.mean;
      squares = ::fmaf(centred, centred, squares);
      moments.gradient = ::fmaf(gradient.at[i], weight.at[i], moments.gradient);
      moments.product = ::fmaf(gradient.at[i] * weight.at[i], centred, moments.product);
    }
  }
  moments.inverse_deviation = 1 / ::sqrtf(mean_of(squares) + static_cast<float>(job.epsilon));
  if (kBackward) {
    moments.gradient = mean_of(moments.gradient);
    moments.product = mean_of(moments.product) * moments.inverse_deviation;
  }
  return moments;
}

template <typename T, int kPack, bool kBackward>
__global__ void __launch_bounds__(kThreads, 2)
    layer_norm_kernel(const __grid_constant__ CellJob job, const Runs runs) {
  __shared__ CellMoments of_cell[kLongestRun];
  int lanes = kWarp;
  while (lanes / 2 * kPack >= job.channels) lanes /= 2;
  const int count = runs.count(job);
  for (int done = 0; done < count; done += kThreads / lanes) {
    // Threads beyond the run repeat its last cell, since a warp shuffles as a whole.
    const int cell = done + thread_index() / lanes;
    const CellMoments moments =
        moments_of<T, kPack, kBackward>(job, runs.first() + smaller(cell, count - 1), lanes);
    if (cell < count && thread_index() % lanes == 0) of_cell[cell] = moments;
  }
  __syncthreads();
  const CellMoments* all = of_cell;
  over_run<T, kPack, kBackward ? 3 : 0>(job, runs, [all](int cell, const Operands& in, float* sums) {
    const CellMoments moments = all[cell];
    const float normalized = (in.input - moments.mean) * moments.inverse_deviation;
    if (!kBackward) return ::fmaf(normalized, in.weight, in.shift);
    sums[kOfWeight] = ::fmaf(in.other, normalized, sums[kOfWeight]);
    sums[kOfShift] += in.other;
    return moments.inverse_deviation *
           ::fmaf(-normalized, moments.product, ::fmaf(in.other, in.weight, -moments.gradient));
  });
}

template <typename T, int kPack, bool kBackward>
__global__ void __launch_bounds__(kThreads, 2)
    gelu_kernel(const __grid_constant__ CellJob job, const Runs runs) {
  over_run<T, kPack, kBackward ? 1 : 0>(job, runs, [](int /*cell*/, const Operands& in, float* /*sums*/) {
    return kBackward ? in.other * gelu_slope(in.input) : in.input * normal_cdf(in.input);
  });
}

template <typename T, int kPack, bool kBackward>
__global__ void __launch_bounds__(kThreads, 2)
    layer_scale_kernel(const __grid_constant__ CellJob job, const Runs runs) {
  __shared__ float of_cell[kLongestRun];
  static_assert(kLongestRun <= kThreads);
  if (thread_index() < runs.count(job))
    of_cell[thread_index()] = job.factor<float>(runs.first() + thread_index());
  __syncthreads();
  const float* factors = of_cell;
  over_run<T, kPack, kBackward ? 2 : 0>(job, runs, [factors](int cell, const Operands& in, float* sums) {
    if (!kBackward) return ::fmaf(factors[cell] * in.weight, in.input, in.other);
    const float gradient = factors[cell] * in.other;
    sums[kOfWeight] = ::fmaf(gradient, in.input, sums[kOfWeight]);
    return gradient * in.weight;
  });
}

// A lane for each channel of sum blockIdx.y. The warps share out the runs.
template <typename T>
__global__ void __launch_bounds__(kSumWarps* kWarp)
    cell_sums_kernel(const __grid_constant__ CellJob job, const float* of_run, int runs) {
  __shared__ float of_warp[kSumWarps][kWarp];
  const int channel = static_cast<int>(blockIdx.x) * kWarp + lane_index();
  float sum = 0;
#pragma unroll 4
  for (int run = warp_index(); run < runs && channel < job.channels; run += kSumWarps)
    sum += of_run[(int64_t{run} * gridDim.y + blockIdx.y) * job.channels + channel];
  of_warp[warp_index()][lane_index()] = sum;
  __syncthreads();
  if (warp_index() > 0 || channel >= job.channels) return;
  for (int warp = 1; warp < kSumWarps; ++warp) sum += of_warp[warp][lane_index()];
  if (blockIdx.y == kOfBias) {
    static_cast<T*>(job.sums[kOfBias])[channel] = narrow<T>(sum);
  } else {
    static_cast<float*>(job.sums[blockIdx.y])[channel] = sum;
  }
}

// `choose(element, pack, is_backward)` gives the kernel.
template <typename Choose>
void launch_runs(const CellJob& job, Queue& queue, int sums, const Choose& choose) {
  const int length = smaller(larger(divide_up(job.cells, kEnoughBlocks), kLeastRun), kLongestRun);
  const int blocks = divide_up(job.cells, length);
  const bool is_backward = job.is_backward();
  const Runs runs{length,
                  is_backward ? queue.scratch<float>(int64_t{blocks} * sums * job.channels) : nullptr};
  with_packs(job.type, job.channels,
             {job.input, job.bias, job.gradient, job.output, job.weight, job.shift, job.residual},
             [&](auto element, auto pack) {
               launch(is_backward ? choose(element, pack, std::true_type{})
                                  : choose(element, pack, std::false_type{}),
                      {blocks}, kThreads, queue, job, runs);
               if (is_backward) {
                 launch(cell_sums_kernel<decltype(element)>, {divide_up(job.channels, kWarp), sums},
                        kSumWarps * kWarp, queue, job, runs.sums, blocks);
               }
             });
}

}  // namespace

void layer_norm(const CellJob& job, Queue& queue) {
  launch_runs(job, queue, 3, [](auto element, auto pack, auto backward) {
    return &layer_norm_kernel<decltype(element), decltype(pack)::value, decltype(backward)::value>;
  });
}

void gelu(const CellJob& job, Queue& queue) {
  launch_runs(job, queue, 1, [](auto element, auto pack, auto backward) {
    return &gelu_kernel<decltype(element), decltype(pack)::value, decltype(backward)::value>;
  });
}

void layer_scale(const CellJob& job, Queue& queue) {
  launch_runs(job, queue, 2, [](auto element, auto pack, auto backward) {
    return &layer_scale_kernel<decltype(element), decltype(pack)::value, decltype(backward)::value>;
  });
}

}  // namespace frcnn::gpu
