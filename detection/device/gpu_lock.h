#pragma once

#include <c10/core/StreamGuard.h>

#include <functional>
#include <mutex>

namespace frcnn {

// All who use one GPU take turns, since none may wait for the device while another captures a graph. Whoever
// is waiting goes before one who asks again. For the CPU it holds nothing.
std::unique_lock<std::mutex> take_turn(c10::Device device);

// A detector's turn. While it lives, the current stream is that of the GPU's detectors: neither the default
// one, on which nothing can be captured, nor that of a training step. For the CPU it does nothing.
class GpuLock {
 public:
  explicit GpuLock(c10::Device device);

  // Runs `work` on that stream, without gradients or TF32, and on the one thread that does so for this GPU:
  // LibTorch keeps cuDNN's plans for each thread, and never frees them.
  void run(const std::function<void()>& work) const;

  // Whether the process is ending and CUDA may be gone. What lies on a GPU must then be left as it is.
  static bool is_too_late();

 private:
  c10::Device device_;
  std::unique_lock<std::mutex> lock_;
  c10::OptionalStreamGuard stream_;
};

}  // namespace frcnn
