#include <algorithm>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

template <typename T>
void finish_roi(const MaskJob& job, int row) {
  using Real = SumOf<T>;
  const int64_t channels = job.channels;
  const Real* classifier = static_cast<const Real*>(job.classifiers) + row * (channels + 1);
  Real* of_classifier = nullptr;
  if (job.of_hidden != nullptr) {
    of_classifier = static_cast<Real*>(job.of_classifiers) + row * (channels + 1);
    std::fill_n(of_classifier, channels + 1, Real{0});
  }
  double loss = 0;
  for (int cell = 0; cell < job.cells(); ++cell) {
    const int64_t first = (int64_t{row} * job.cells() + cell) * channels;
    const T* hidden = static_cast<const T*>(job.hidden) + first;
    Real logit = 0;
#pragma omp simd reduction(+ : logit)
    for (int64_t i = 0; i < channels; ++i) logit += classifier[i] * widen(hidden[i]);
    const MaskJob::CellLoss<Real> own = job.finish(row, cell, logit + classifier[channels]);
    loss += own.loss;
    if (of_classifier == nullptr) continue;
    T* of_hidden = static_cast<T*>(job.of_hidden) + first;
    const Real gradient = own.gradient;
#pragma omp simd
    for (int64_t i = 0; i < channels; ++i) {
      of_hidden[i] = narrow<T>(gradient * classifier[i]);
      of_classifier[i] += gradient * widen(hidden[i]);
    }
    of_classifier[channels] += gradient;
  }
  if (job.losses != nullptr) static_cast<Real*>(job.losses)[row] = static_cast<Real>(loss);
}

}  // namespace

void mask_targets(const MaskTargetJob& job, Queue& /*queue*/) {
  const int cells = job.side * job.side;
  run_tasks(int64_t{job.images} * job.rows, [&](int row) {
    const MaskTargetJob::Source source = job.source(row);
    job.weights[row] = source.weight;
    for (int cell = 0; cell < cells; ++cell)
      job.targets[int64_t{row} * cells + cell] = job.target(source, cell);
  });
}

void mask_outputs(const MaskJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    run_tasks(job.rows, [&](int row) { vectorized([&] { finish_roi<T>(job, row); }); });
  });
}

}  // namespace frcnn::cpu
