#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

template <typename T>
void normalize_image(const GroupNormJob& job, int64_t image) {
  const int64_t size = int64_t{job.cells} * job.channels;
  const T* input = static_cast<const T*>(job.input) + image * size;
  const T* factor = job.gradient != nullptr ? static_cast<const T*>(job.gradient) + image * size : input;
  std::vector<Moments> moments(job.channels);
  for (int64_t i = 0; i < size;) {
    for (Moments& sums : moments) {
      const double value = widen(factor[i]);
      sums.first += value;
      sums.second += value * widen(input[i++]);
    }
  }
  std::vector<NormFactors<SumOf<T>>> factors(job.channels);
  for (int channel = 0; channel < job.channels; ++channel)
    factors[channel] = job.factors<SumOf<T>>(image, channel, [&](int other) { return moments[other]; });
  T* output = static_cast<T*>(job.output) + image * size;
  for (int64_t i = 0; i < size;) {
    for (const auto& [of_input, of_gradient, constant] : factors) {
      output[i] = narrow<T>(of_input * widen(input[i]) + of_gradient * widen(factor[i]) + constant);
      ++i;
    }
  }
}

}  // namespace

void group_norm(const GroupNormJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    run_tasks(job.images, [&](int64_t image) { normalize_image<T>(job, image); });
  });
}

}  // namespace frcnn::cpu
