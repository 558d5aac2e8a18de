#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <array>
#include <vector>

#include "ops/kernels.h"

namespace frcnn {

constexpr int64_t kAnySize = -1;
inline constexpr std::array<int64_t, 4> kAnyMap{kAnySize, kAnySize, kAnySize, kAnySize};
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

inline int int_size(const at::Tensor& tensor, int axis) { return static_cast<int>(tensor.size(axis)); }

// As SumOf.
inline at::ScalarType sum_type(at::ScalarType type) { return type == at::kDouble ? at::kDouble : at::kFloat; }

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

  // Channels-last, with the type and shape of `map`.
  const void* input_like(const char* what, const at::Tensor& tensor, const at::Tensor& map) {
    return input(what, tensor, map.scalar_type(), map.sizes(), kChannelsLast);
  }

  // Uninitialised.
  at::Tensor output(at::IntArrayRef shape, at::ScalarType type,
                    at::MemoryFormat format = at::MemoryFormat::Contiguous) const;

  // Also points a job's `field` at it.
  template <typename T>
  at::Tensor output_for(T*& field, at::IntArrayRef shape, at::ScalarType type,
                        at::MemoryFormat format = at::MemoryFormat::Contiguous) const {
    at::Tensor tensor = output(shape, type, format);
    field = static_cast<T*>(tensor.data_ptr());
    return tensor;
  }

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

// Makes ops on CPU tensors run `kernels`, or their own again if that is null. It lets tests put the emulated
// CUDA kernels behind the real wrappers, and must not be called while an op runs.
void substitute_cpu_kernels(const Kernels* kernels);

}  // namespace frcnn
