#pragma once

#include <functional>
#include <memory>

#include "ops/box.h"

namespace frcnn {

enum class GraphWork {
  // May be repeated, and may come from any thread. So it is run once more just before a capture, in which
  // cuDNN
  // and cuBLAS could not set up a new thread.
  kInference,
  // May need most of the GPU's memory. An eager run cannot borrow from the graphs' pool, so it frees them
  // first,
  // and they are captured again on their next use.
  kTraining,
};

struct GraphCacheOptions {
  bool enabled = true;  // Then the current stream must not be the default one.
  GraphWork work = GraphWork::kInference;
  // Turns this process's failure to capture into that of any rank: NCCL demands that a collective be captured
  // on all ranks or on none. All ranks must run the same shapes in the same order.
  std::function<bool(bool)> any_failed = [](bool failed) { return failed; };
};

// Runs work as one CUDA graph for each shape, all in one memory pool. The first run of a shape is eager and
// is the warm-up. Too many shapes, or a failed capture, fall back to eager runs.
class GraphCache {
 public:
  static constexpr int kMostShapes = 32;

  explicit GraphCache(const GraphCacheOptions& options);
  ~GraphCache();

  // For one shape, `work` must always queue the same operations on the same memory.
  void run(int images, ImageSize canvas, const std::function<void()>& work);

  int graph_count() const;

 private:
  struct Graphs;
  std::unique_ptr<Graphs> graphs_;
};

}  // namespace frcnn
