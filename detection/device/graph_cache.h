#pragma once

#include <array>
#include <map>
#include <optional>

#include "detection/device/graph_pool.h"
#include "ops/box.h"

namespace frcnn {

constexpr int kMostGraphs = 32;  // of one pool; further shapes run eagerly

// Inference as one CUDA graph for each shape that recurs. After a failed capture, new shapes run eagerly.
class GraphCache {
 public:
  // If `enabled`, the current stream is always the same one and not the default one, and `run` has one
  // thread.
  GraphCache(bool enabled, FailedPaths failed) : captures_(enabled), failed_(std::move(failed)) {}

  // Returns whether the shape has a graph.
  bool replay(int images, ImageSize canvas) const;

  // For a shape without a graph, which it may get. For one shape, `work` must always queue the same
  // operations on the same memory.
  void run(int images, ImageSize canvas, const std::function<void()>& work);

  int graph_count() const { return graph_count_; }

 private:
  Replay capture(const std::function<void()>& work);

  bool captures_;
  FailedPaths failed_;
  int graph_count_ = 0;
  std::optional<GraphPool> pool_;
  std::map<std::array<int, 3>, Replay> by_shape_;  // empty for a shape that has been seen, but not captured
};

}  // namespace frcnn
