#include <algorithm>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

template <typename T>
void downsample_row(const DownsampleJob job, int row, SumOf<T>* cell) {
  const int first = job.takes_maximum ? -1 : 0;
  T* output = static_cast<T*>(job.output) + int64_t{row} * job.to.width * job.channels;
  for (int x = 0; x < job.to.width; ++x, output += job.channels) {
    std::fill_n(cell, job.channels, job.takes_maximum ? -HUGE_VALF : 0);
    for (int down = first; down <= 1; ++down) {
      for (int across = first; across <= 1; ++across) {
        const T* input = static_cast<const T*>(job.input) + job.source(row, x, down, across);
        for (int i = 0; i < job.channels; ++i)
          cell[i] = job.takes_maximum ? DownsampleJob::maximum(cell[i], widen(input[i]))
                                      : cell[i] + widen(input[i]);
      }
    }
    for (int i = 0; i < job.channels; ++i) output[i] = narrow<T>(cell[i]);
  }
}

}  // namespace

void downsample(const DownsampleJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    run_ranges(int64_t{job.images} * job.to.height, 4, [&](int begin, int end) {
      std::vector<SumOf<T>> cell(job.channels);
      vectorized([&] {
        for (int row = begin; row < end; ++row) downsample_row<T>(job, row, cell.data());
      });
    });
  });
}

void sum_channels(const ChannelSumJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    constexpr int64_t kCellsPerTask = 1024;
    const int channels = job.channels;
    std::vector<std::vector<double>> parts(divide_up(job.cells, kCellsPerTask));
    run_ranges(job.cells, kCellsPerTask, [&](int64_t begin, int64_t end) {
      double* part = (parts[begin / kCellsPerTask] = std::vector<double>(channels)).data();
      vectorized([&] {
        for (int64_t cell = begin; cell < end; ++cell) {
          const T* values = static_cast<const T*>(job.values) + cell * channels;
          for (int i = 0; i < channels; ++i) part[i] += widen(values[i]);
        }
      });
    });
    std::vector<double> sums(channels);
    for (const std::vector<double>& part : parts)
      std::ranges::transform(sums, part, sums.begin(), std::plus());
    std::ranges::transform(sums, static_cast<T*>(job.sums),
                           [](double sum) { return narrow<T>(static_cast<SumOf<T>>(sum)); });
  });
}

void space_to_depth(const SpaceToDepthJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    const int row_size = job.blocks.width * kBlockChannels;
    run_tasks(int64_t{job.images} * job.blocks.height, [&](int row) {
      T* output = static_cast<T*>(job.output) + int64_t{row} * row_size;
      for (int i = 0; i < row_size; ++i) {
        const int64_t source = job.source(row, i / kBlockChannels, i % kBlockChannels);
        output[i] = source < 0 ? T{} : static_cast<const T*>(job.input)[source];
      }
    });
  });
}

}  // namespace frcnn::cpu
