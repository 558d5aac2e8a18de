#include "detection/model/device.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#ifdef FRCNN_WITH_CUDA
#include <c10/cuda/CUDACachingAllocator.h>
#include <cuda_runtime_api.h>
#endif

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

struct Gpus {
  int count = 0;
  std::string obstacle;
};

Gpus find_gpus() {
#ifdef FRCNN_WITH_CUDA
  Gpus gpus;
  const cudaError_t status = cudaGetDeviceCount(&gpus.count);
  if (status == cudaSuccess) return gpus;
  return {0, fmt::format("no GPU with a driver for CUDA {} was found ({})", CUDART_VERSION / 1000,
                         cudaGetErrorName(status))};
#else
  return {0, "this build has no CUDA support, since nvcc was not found"};
#endif
}

bool has_bf16([[maybe_unused]] c10::Device gpu) {
  int major = 0;
#ifdef FRCNN_WITH_CUDA
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, gpu.index()));
#endif
  return major >= 8;
}

}  // namespace

c10::Device parse_device(const std::string& name) {
  if (name == "cpu") return c10::kCPU;
  std::optional<int64_t> index;
  if (name == "auto" || name == "cuda") index = 0;
  if (name.starts_with("cuda:")) index = parse_integer(name.substr(5));
  if (!index || *index < 0)
    throw InputError("the device is '{}', but must be auto, cpu, cuda or cuda:N", name);

  const Gpus gpus = find_gpus();
  if (gpus.count == 0 && name == "auto") return c10::kCPU;
  if (gpus.count == 0) throw InputError("the device is {}, but {}; use --device cpu", name, gpus.obstacle);
  if (*index >= gpus.count)
    throw InputError("the device is {}, but the last GPU is cuda:{}", name, gpus.count - 1);
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

c10::ScalarType compute_type(Precision precision, c10::Device device) {
  if (precision == Precision::kFp32 || (precision == Precision::kAuto && device.is_cpu())) return c10::kFloat;
  if (precision == Precision::kFp16) return c10::kHalf;
  if (device.is_cpu() || has_bf16(device)) return c10::kBFloat16;
  if (precision == Precision::kBf16)
    throw InputError("the precision is bf16, which this GPU lacks; use auto or fp16");
  return c10::kHalf;
}

c10::Stream current_stream(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

c10::Stream side_stream(c10::Device device) {
  if (device.is_cpu()) return current_stream(device);
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

void synchronize(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
}

size_t take_peak_reserved_bytes([[maybe_unused]] c10::Device device) {
#ifdef FRCNN_WITH_CUDA
  if (device.is_cuda()) {
    namespace allocator = c10::cuda::CUDACachingAllocator;
    const int64_t peak = allocator::getDeviceStats(device.index()).reserved_bytes[0].peak;
    allocator::emptyCache();
    allocator::resetPeakStats(device.index());
    return peak;
  }
#endif
  return 0;
}

}  // namespace frcnn
