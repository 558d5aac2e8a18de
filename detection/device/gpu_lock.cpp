#include "detection/device/gpu_lock.h"

#include <ATen/core/grad_mode.h>
#include <c10/core/thread_pool.h>

#include <atomic>
#include <future>
#include <map>

#include "detection/device/device.h"
#include "detection/device/scoped_settings.h"

namespace frcnn {
namespace {

std::atomic<bool> is_exiting = false;

// Never destroyed, since a detector may outlive every static object.
struct Gpu {
  // LibTorch after 2.11 frees a stream's cuBLAS workspace with any of its graphs, and so needs a stream for
  // each detector.
  explicit Gpu(c10::Device device) : stream(side_stream(device)) {
    std::atexit([] { is_exiting = true; });  // It runs before CUDA's own handler, which is older.
  }

  std::mutex queue;  // held by the next in line
  std::mutex turn;
  c10::Stream stream;
  c10::ThreadPool thread{1};
};

Gpu& gpu_of(c10::Device device) {
  static std::mutex mutex;
  static auto* const gpus = new std::map<c10::DeviceIndex, Gpu>;
  const std::lock_guard lock(mutex);
  return gpus->try_emplace(device.index(), device).first->second;
}

}  // namespace

std::unique_lock<std::mutex> take_turn(c10::Device device) {
  if (device.is_cpu()) return {};
  Gpu& gpu = gpu_of(device);
  const std::lock_guard next_in_line(gpu.queue);
  return std::unique_lock(gpu.turn);
}

GpuLock::GpuLock(c10::Device device) : device_(device), lock_(take_turn(device)) {
  if (lock_) stream_.reset_stream(gpu_of(device).stream);
}

void GpuLock::run(const std::function<void()>& work) const {
  if (!lock_) return work();
  Gpu& gpu = gpu_of(device_);
  const auto task = std::make_shared<std::packaged_task<void()>>([&] {
    const c10::StreamGuard stream(gpu.stream);
    const at::NoGradGuard no_gradients;
    const WithoutTf32 without_tf32;
    work();
  });
  std::future<void> done = task->get_future();
  gpu.thread.run([task] { (*task)(); });
  done.get();
}

bool GpuLock::is_too_late() { return is_exiting; }

}  // namespace frcnn
