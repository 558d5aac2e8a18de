#include "ops/op_call.h"

#include <ATen/ops/empty.h>
#include <sys/mman.h>

#include <algorithm>

#ifdef FRCNN_WITH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace frcnn {
namespace {

const Kernels* cpu_kernels = &cpu::kKernels;

const Kernels* kernels_of(const char* name, c10::Device device) {
#ifdef FRCNN_WITH_CUDA
  if (device.is_cuda()) return &gpu::kKernels;
#endif
  TORCH_CHECK(device.is_cpu(), name, ": this build has no kernels for the device ", device);
  return cpu_kernels;
}

// Faulting in a fresh output 4 KiB at a time takes longer than computing it.
void prefer_huge_pages(const at::Tensor& tensor) {
  constexpr size_t kHugePage = size_t{2} << 20;
  void* begin = tensor.data_ptr();
  size_t bytes = tensor.nbytes();
  if (std::align(kHugePage, kHugePage, begin, bytes) != nullptr) {
    madvise(begin, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
}

}  // namespace

OpCall::OpCall(const char* name, c10::Device device)
    : name_(name), device_(device), guard_(device), kernels_(kernels_of(name, device)) {}

void OpCall::check(const char* what, const at::Tensor& tensor, at::ScalarType type,
                   at::IntArrayRef shape) const {
  TORCH_CHECK(tensor.defined(), name_, ": ", what, " is undefined");
  TORCH_CHECK(tensor.device() == device_, name_, ": ", what, " is on ", tensor.device(), ", not on ",
              device_);
  TORCH_CHECK(tensor.scalar_type() == type, name_, ": ", what, " is of ", tensor.scalar_type(), ", not of ",
              type);
  const auto fits = [](int64_t size, int64_t wanted) { return wanted == kAnySize || size == wanted; };
  TORCH_CHECK(std::ranges::equal(tensor.sizes(), shape, fits), name_, ": ", what, " has the shape ",
              tensor.sizes(), ", not ", shape, " (-1 is any size)");
}

void OpCall::check_range(const char* what, double value, double least, double most) const {
  TORCH_CHECK(value >= least && value <= most, name_, ": ", what, " is ", value, ", not from ", least, " to ",
              most);
}

ElementType OpCall::element_type(at::ScalarType type) const {
  if (type == at::kFloat) return ElementType::kFloat32;
  if (type == at::kBFloat16) return ElementType::kBFloat16;
  if (type == at::kHalf) return ElementType::kFloat16;
  TORCH_CHECK(type == at::kDouble && kernels_ == &cpu::kKernels, name_, ": there is no kernel for ", type,
              " on ", device_);
  return ElementType::kFloat64;
}

at::Tensor OpCall::output(at::IntArrayRef shape, at::ScalarType type, at::MemoryFormat format) const {
  at::Tensor tensor = at::empty(shape, at::TensorOptions(device_).dtype(type), format);
  if (device_.is_cpu()) prefer_huge_pages(tensor);
  return tensor;
}

void* OpCall::stream() const {
#ifdef FRCNN_WITH_CUDA
  if (device_.is_cuda()) return c10::cuda::getCurrentCUDAStream(device_.index()).stream();
#endif
  return nullptr;
}

// LibTorch's allocator reuses memory in stream order, so it may be freed while kernels are still queued.
void* OpCall::allocate(int64_t bytes) { return held_.emplace_back(output({bytes}, at::kByte)).data_ptr(); }

void substitute_cpu_kernels(const Kernels* kernels) {
  cpu_kernels = kernels != nullptr ? kernels : &cpu::kKernels;
}

}  // namespace frcnn
