#include "detection/device/device.h"

#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#ifdef FRCNN_WITH_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda_runtime_api.h>
#endif

#include <cstring>
#include <mutex>

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/device/context.h"
#include "ops/cpu/machine.h"

namespace frcnn {
namespace {

// NVIDIA's kernel driver makes this file, whatever its version.
bool has_nvidia_driver() {
  std::error_code ignored;
  return fs::exists("/dev/nvidiactl", ignored);
}

bool is_nearly_full() {
#ifdef FRCNN_WITH_CUDA
  size_t free = 0;
  size_t total = 0;
  return cudaMemGetInfo(&free, &total) == cudaSuccess && free < size_t{512} << 20;
#else
  return false;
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

Gpus find_gpus() {
#ifdef FRCNN_WITH_CUDA
  Gpus gpus;
  const cudaError_t status = cudaGetDeviceCount(&gpus.count);
  if (status == cudaSuccess) return gpus;
  clear_last_error();
  int driver = 0;
  cudaDriverGetVersion(&driver);
  constexpr int kMajor = CUDART_VERSION / 1000;
  if (driver > 0 && driver / 1000 < kMajor) {
    return {0,
            fmt::format("the NVIDIA driver is for CUDA {}.{}, and CUDA {} needs one of version 580 or later",
                        driver / 1000, driver % 1000 / 10, kMajor),
            true};
  }
  return {0, fmt::format("no GPU with a driver for CUDA {} was found ({})", kMajor, cudaGetErrorName(status)),
          status != cudaErrorNoDevice && has_nvidia_driver()};
#else
  return {0, "this build has no CUDA support (`tools/setup.sh -DFRCNN_CUDA=ON` adds it)",
          has_nvidia_driver()};
#endif
}

c10::Device parse_device(const std::string& name) {
  if (name == "cpu") return c10::kCPU;
  std::optional<int64_t> index;
  if (name == "auto" || name == "cuda") index = 0;
  if (name.starts_with("cuda:")) index = parse_integer(name.substr(5));
  if (!index || *index < 0)
    throw InputError("the device is '{}', but must be auto, cpu, cuda or cuda:N", name);

  const Gpus gpus = find_gpus();
  if (gpus.count == 0 && name == "auto") {
    static std::once_flag warned;
    if (gpus.is_wasted)
      std::call_once(warned, [&] { log_warning("running on the CPU, since {}", gpus.obstacle); });
    return c10::kCPU;
  }
  if (gpus.count == 0) throw InputError("the device is {}, but {}; use --device cpu", name, gpus.obstacle);
  if (*index >= gpus.count)
    throw InputError("the device is {}, but the last GPU is cuda:{}", name, gpus.count - 1);
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

c10::ScalarType compute_type(Precision precision, c10::Device device) {
  if (precision == Precision::kFast)
    precision = device.is_cpu() && cpu::multiplies_bf16() ? Precision::kBf16 : Precision::kAuto;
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
  const c10::DeviceGuard guard(device);  // Otherwise LibTorch opens a context on the current GPU too.
  return c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
}

void synchronize(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).synchronizeDevice(device.index());
}

bool is_out_of_memory(const std::exception& error) {
  const auto says = [&](const char* words) { return std::strstr(error.what(), words) != nullptr; };
  // LibTorch passes over each of cuDNN's engines that lacks memory, and then reports that there is none.
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr || lacks_host_memory(error) ||
         says("out of memory") || says("ALLOC_FAILED") || says("ALLOCATION_FAILED") ||
         (says("unable to find an engine") && is_nearly_full());
}

void explain_lack_of_memory(std::string_view remedy, const std::function<void()>& work) {
  try {
    work();
  } catch (const RunError&) {
    throw;
  } catch (const InputError&) {
    throw;
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    throw RunError("out of memory on {}; {}", lacks_host_memory(error) ? "the CPU" : "the GPU", remedy);
  }
}

std::string first_line_of(const std::exception& error) { return split(error.what(), '\n').front(); }

#ifdef FRCNN_WITH_CUDA

namespace allocator = c10::cuda::CUDACachingAllocator;

MemoryUse memory_use(c10::Device device) {
  if (device.is_cpu()) return {};
  const auto stats = allocator::getDeviceStats(device.index());
  return {static_cast<size_t>(stats.allocated_bytes[0].current),
          static_cast<size_t>(stats.allocated_bytes[0].peak),
          static_cast<size_t>(stats.reserved_bytes[0].peak)};
}

void reset_memory_peaks(c10::Device device) {
  if (device.is_cuda()) allocator::resetPeakStats(device.index());
}

void free_cached_memory() {
  c10::cuda::device_synchronize();
  allocator::emptyCache();
}

void free_library_workspaces(c10::Device gpu) {
  const c10::DeviceGuard guard(gpu);
  synchronize(gpu);
  at::cuda::clearCublasWorkspaces();
  free_cached_memory();
}

bool capture_has_failed() {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  return cudaStreamIsCapturing(c10::cuda::getCurrentCUDAStream(), &status) != cudaSuccess ||
         status == cudaStreamCaptureStatusInvalidated;
}

void clear_last_error() { cudaGetLastError(); }

#else

MemoryUse memory_use(c10::Device /*device*/) { return {}; }
void reset_memory_peaks(c10::Device /*device*/) {}
void free_cached_memory() {}
void free_library_workspaces(c10::Device /*gpu*/) {}
bool capture_has_failed() { return false; }
void clear_last_error() {}

#endif

DeviceContext::DeviceContext(const std::string& name, FailedPaths failed)
    : name_(parse_device(name).str()), failed_(std::move(failed)) {}

c10::Device DeviceContext::device() const { return {name_}; }

}  // namespace frcnn
