#include <algorithm>
#include <array>
#include <utility>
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

// The source's rows, resized along their length. It keeps two, which the next rows of the result often share.
template <typename Real>
class ResizedRows {
 public:
  ResizedRows(const ResizeJob& job, const std::vector<ResizeTap<Real>>& columns)
      : job_(job), columns_(columns) {}

  const Real* at(int y) {
    std::vector<Real>& row = rows_[y % 2];
    if (std::exchange(held_[y % 2], y) == y) return row.data();
    row.resize(3 * columns_.size());
    const uint8_t* in = job_.pixels + int64_t{y} * job_.source.width * 3;
    if (job_.source.width == job_.resized.width) {
      std::copy_n(in, row.size(), row.data());
      return row.data();
    }
    for (Real* out = row.data(); const ResizeTap<Real> x : columns_) {
      for (int channel = 0; channel < 3; ++channel)
        *out++ = x.mix(in[x.low * 3 + channel], in[x.high * 3 + channel]);
    }
    return row.data();
  }

 private:
  const ResizeJob& job_;
  const std::vector<ResizeTap<Real>>& columns_;
  std::array<std::vector<Real>, 2> rows_;
  std::array<int, 2> held_{-1, -1};
};

// It gives the bits of ResizeJob::value.
template <typename T>
void resize_as(const ResizeJob& job) {
  using Real = SumOf<T>;
  using Tap = ResizeTap<Real>;
  std::vector<Tap> columns(job.resized.width);
  for (int x = 0; x < job.resized.width; ++x) columns[x] = Tap::at(x, job.source.width, job.resized.width);
  const int filled = 3 * job.resized.width;
  std::vector<float> means(filled), deviations(filled);
  for (int i = 0; i < filled; ++i) {
    means[i] = job.output.mean[i % 3];
    deviations[i] = job.output.deviation[i % 3];
  }
  const int64_t row_size = int64_t{job.output.size.width} * 3;
  run_ranges(job.output.size.height, kRowsPerTask, [&](int begin, int end) {
    ResizedRows<Real> rows(job, columns);
    vectorized([&] {
      for (int y = begin; y < end; ++y) {
        T* out = static_cast<T*>(job.output.data) + y * row_size;
        std::fill(out + (y < job.resized.height ? filled : 0), out + row_size, T{});
        if (y >= job.resized.height) continue;
        const Tap tap = Tap::at(y, job.source.height, job.resized.height);
        const Real *top = rows.at(tap.low), *bottom = rows.at(tap.high);
#pragma omp simd
        for (int i = 0; i < filled; ++i)
          out[i] = narrow<T>(normalize_pixel(tap.mix(top[i], bottom[i]), means[i], deviations[i]));
      }
    });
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
