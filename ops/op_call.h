#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <vector>

#include "ops/kernels.h"

namespace frcnn {

constexpr int64_t kAnySize = -1;

// What every wrapper does around its kernel: it makes the device current, checks the inputs, owns the
// temporary tensors, and knows the device's kernels and stream.
class OpCall final : public Queue {
 public:
  OpCall(const char* name, c10::Device device);

  // Throws unless `tensor` lies on the call's device and has this type and shape.
  void check(const char* what, const at::Tensor& tensor, at::ScalarType type, at::IntArrayRef shape) const;
  void check_range(const char* what, double value, double least, double most) const;

  // Throws unless the device's kernels have `type`.
  ElementType element_type(at::ScalarType type) const;

  // Checks `tensor` and gives its elements in `format`, copied if they lie otherwise.
  template <typename T = void>
  const T* input(const char* what, const at::Tensor& tensor, at::ScalarType type, at::IntArrayRef shape,
                 at::MemoryFormat format = at::MemoryFormat::Contiguous) {
    check(what, tensor, type, shape);
    return static_cast<const T*>(held_.emplace_back(tensor.contiguous(format)).const_data_ptr());
  }

  // Uninitialised.
  at::Tensor output(at::IntArrayRef shape, at::ScalarType type,
                    at::MemoryFormat format = at::MemoryFormat::Contiguous) const;

  template <typename Job>
  void run(Kernel<Job> Kernels::* kernel, const Job& job) {
    (kernels_->*kernel)(job, *this);
  }

  void* stream() const override;

 private:
  void* allocate(int64_t bytes) override;

  const char* name_;
  c10::Device device_;
  c10::DeviceGuard guard_;
  const Kernels* kernels_;
  std::vector<at::Tensor> held_;
};

template <typename T>
T* rows_of(const at::Tensor& tensor) {
  return static_cast<T*>(tensor.data_ptr());
}

// Makes ops on CPU tensors run `kernels`, or their own again if that is null. It lets tests put the emulated
// CUDA kernels behind the real wrappers, and must not be called while an op runs.
void substitute_cpu_kernels(const Kernels* kernels);

}  // namespace frcnn
