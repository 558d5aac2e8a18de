#include "detection/device/graph_pool.h"

#ifdef FRCNN_WITH_CUDA
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/ScopeExit.h>
#endif

#include "common/error.h"
#include "detection/device/device.h"

namespace frcnn {

#ifdef FRCNN_WITH_CUDA

namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

std::exception_ptr failure_of(const std::function<void()>& action) {
  try {
    action();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

}  // namespace

struct GraphPool::Handle {
  void stop_allocating() const {
    allocator::endAllocateToPool(device, id);
    allocator::releasePool(device, id);
  }

  c10::DeviceIndex device = c10::cuda::current_device();
  at::cuda::MempoolId_t id = at::cuda::graph_pool_handle();
};

bool GraphPool::is_usable(const FailedPaths& failed) {
  static const bool has_pools = allocator::name() == "native";
  if (!has_pools)
    failed.give_up(FastPath::kGraphs, "PYTORCH_CUDA_ALLOC_CONF chooses an allocator without pools");
  return !failed.has(FastPath::kGraphs);
}

GraphPool::GraphPool() : handle_(std::make_unique<Handle>()) {
  allocator::createOrIncrefPool(handle_->device, handle_->id);
}

GraphPool::~GraphPool() { allocator::releasePool(handle_->device, handle_->id); }

Replay GraphPool::capture(const std::function<void()>& work) {
  auto graph = std::make_shared<at::cuda::CUDAGraph>();
  // Thread-local, so that other threads may go on calling CUDA.
  graph->capture_begin(handle_->id, cudaStreamCaptureModeThreadLocal);
  const std::exception_ptr in_work = failure_of(work);
  const std::exception_ptr at_end = failure_of([&] { graph->capture_end(); });
  if (!in_work && !at_end) return [graph] { graph->replay(); };
  clear_last_error();
  if (at_end) {
    // Both allocators may still be serving the pool.
    failure_of([&] { handle_->stop_allocating(); });
    failure_of([&] {
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(handle_->id);
      at::getHostAllocator(at::kCUDA)->release_pool(handle_->id);
    });
  }
  std::rethrow_exception(in_work ? in_work : at_end);
}

void GraphPool::lend(const std::function<void()>& work, bool only_this_stream) {
  cudaStream_t own = c10::cuda::getCurrentCUDAStream(handle_->device);
  allocator::beginAllocateToPool(handle_->device, handle_->id,
                                 [=](cudaStream_t stream) { return !only_this_stream || stream == own; });
  const auto stop = c10::make_scope_exit([&] { handle_->stop_allocating(); });
  work();
}

void GraphPool::reserve(size_t bytes) {
  // PYTORCH_CUDA_ALLOC_CONF can forbid the cutting, and the piece would then lie idle.
  if (bytes < c10::CachingAllocator::AcceleratorAllocatorConfig::max_split_size())
    lend([&] { allocator::get()->allocate(bytes); });
}

#else

struct GraphPool::Handle {};

bool GraphPool::is_usable(const FailedPaths& /*failed*/) { return false; }
void GraphPool::reserve(size_t /*bytes*/) {}
GraphPool::GraphPool() { throw RunError("this build has no CUDA graphs"); }
GraphPool::~GraphPool() = default;
Replay GraphPool::capture(const std::function<void()>& work) { return work; }
void GraphPool::lend(const std::function<void()>& work, bool /*only_this_stream*/) { work(); }

#endif

}  // namespace frcnn
