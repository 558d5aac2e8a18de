#pragma once

#include <functional>
#include <memory>

#include "detection/device/fast_paths.h"

namespace frcnn {

// Replays a captured graph on the current stream.
using Replay = std::function<void()>;

// Memory on the current GPU that CUDA graphs share. They must run one after another on one stream, which is
// not the default one, and keep no results in it. It is freed with the last of the pool and its graphs.
class GraphPool {
 public:
  // False once graphs have been given up, as they are here if LibTorch's allocator has no pools.
  static bool is_usable(const FailedPaths& failed);

  GraphPool();
  ~GraphPool();

  // Nothing runs. Throws what `work` throws, or what ends the capture; the stream is usable in either case.
  Replay capture(const std::function<void()>& work);

  // Runs `work` at once, with its tensors in the pool. It must free them, and replay none of the graphs.
  // With `only_this_stream`, a host program's tensors stay out of the pool.
  void lend(const std::function<void()>& work, bool only_this_stream = false);

  // Takes `bytes` in one piece, from which the tensors of any shape can then be cut.
  void reserve(size_t bytes);

 private:
  struct Handle;
  std::unique_ptr<Handle> handle_;
};

}  // namespace frcnn
