#pragma once

#include <functional>
#include <memory>

#include "ops/box.h"

namespace frcnn {

struct GraphCacheOptions {
  bool enabled = true;  // Then the current stream must not be the default one.
  // For work that may need most of the GPU's memory. An eager run cannot borrow from the graphs' pool, so it
  // frees them first, and they are captured again on their next use.
  bool frees_graphs_for_eager_runs = false;
  // Turns this process's failure to capture into that of any rank: NCCL demands that a collective be captured
  // on all ranks or on none. All ranks must run the same shapes in the same order.
  std::function<bool(bool)> any_failed = [](bool failed) { return failed; };
};

// Runs work as one CUDA graph for each shape, all in one memory pool. The first run of a shape is eager and
// is the warm-up, so nothing is done twice. Too many shapes, or a failed capture, fall back to eager runs.
class GraphCache {
 public:
  static constexpr size_t kMostShapes = 32;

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
