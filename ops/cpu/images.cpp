#include <algorithm>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int kRowsPerTask = 16;

template <typename T>
void normalize_as(const NormalizeJob& job) {
  T table[3][256];
  for (int channel = 0; channel < 3; ++channel) {
    for (int value = 0; value < 256; ++value) {
      table[channel][value] = narrow<T>(job.output.normalize(static_cast<SumOf<T>>(value), channel));
    }
  }
  const ImageSize canvas = job.output.size;
  run_ranges(int64_t{job.images} * canvas.height, kRowsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const ImageSize size = job.image_sizes[row / canvas.height];
      const int filled = row % canvas.height < size.height ? 3 * bounded(size.width, canvas.width) : 0;
      const uint8_t* in = job.pixels + row * canvas.width * 3;
      T* out = static_cast<T*>(job.output.data) + row * canvas.width * 3;
      for (int i = 0; i < filled; i += 3) {
        for (int channel = 0; channel < 3; ++channel) out[i + channel] = table[channel][in[i + channel]];
      }
      std::fill(out + filled, out + canvas.width * 3, T{});
    }
  });
}

template <typename T>
void resize_as(const ResizeJob& job) {
  using Tap = ResizeTap<SumOf<T>>;
  std::vector<Tap> columns(job.resized.width);
  for (int x = 0; x < job.resized.width; ++x) columns[x] = Tap::at(x, job.source.width, job.resized.width);
  const int64_t row_size = int64_t{job.output.size.width} * 3;
  run_ranges(job.output.size.height, kRowsPerTask, [&](int begin, int end) {
    for (int y = begin; y < end; ++y) {
      T* out = static_cast<T*>(job.output.data) + y * row_size;
      T* const row_end = out + row_size;
      if (y < job.resized.height) {
        const Tap row = Tap::at(y, job.source.height, job.resized.height);
        for (const Tap& column : columns) {
          for (int channel = 0; channel < 3; ++channel) *out++ = narrow<T>(job.value(row, column, channel));
        }
      }
      std::fill(out, row_end, T{});
    }
  });
}

}  // namespace

void normalize(const NormalizeJob& job, Queue& /*queue*/) {
  with_type(job.output.type, [&]<typename T>(T) { normalize_as<T>(job); });
}

void resize(const ResizeJob& job, Queue& /*queue*/) {
  with_type(job.output.type, [&]<typename T>(T) { resize_as<T>(job); });
}

}  // namespace frcnn::cpu
