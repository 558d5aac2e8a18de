#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int kRowsPerTask = 256;

template <typename T>
SumOf<T> log_sum_exp(const T* logits, int count, SoftmaxClasses softmax) {
  SumOf<T> largest = widen(logits[0]);
  for (int i = 1; i < count; ++i) {
    if (softmax.has(i)) largest = larger(largest, widen(logits[i]));
  }
  SumOf<T> sum = 0;
  for (int i = 0; i < count; ++i) {
    if (softmax.has(i)) sum += std::exp(widen(logits[i]) - largest);
  }
  return largest + std::log(sum);
}

template <typename T>
RowLoss<SumOf<T>> finish_row(const LossJob& job, int row) {
  const T* own = static_cast<const T*>(job.values) + int64_t{row} * job.width;
  const auto loss = job.loss_of(
      row, own, job.has_softmax() ? log_sum_exp(own, job.classes, job.softmax_of(row)) : SumOf<T>{0});
  if (job.gradients == nullptr) return loss;
  T* gradients = static_cast<T*>(job.gradients) + int64_t{row} * job.width;
  for (int i = 0; i < job.width; ++i) gradients[i] = narrow<T>(job.gradient(loss, i, widen(own[i])));
  return loss;
}

}  // namespace

void losses(const LossJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) {
    std::vector<RowLoss<SumOf<T>>> rows(job.rows);
    run_ranges(job.rows, kRowsPerTask, [&](int begin, int end) {
      for (int row = begin; row < end; ++row) rows[row] = finish_row<T>(job, row);
    });
    double of_class = 0;
    double of_box = 0;
    for (const auto& row : rows) {
      of_class += row.of_class;
      of_box += row.of_box;
    }
    static_cast<SumOf<T>*>(job.terms)[0] = static_cast<SumOf<T>>(of_class);
    static_cast<SumOf<T>*>(job.terms)[1] = static_cast<SumOf<T>>(of_box);
  });
}

}  // namespace frcnn::cpu
