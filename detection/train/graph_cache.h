#pragma once

#include <functional>
#include <memory>

#include "detection/dist/world.h"
#include "ops/box.h"

namespace frcnn {

// Runs a step's work as one CUDA graph for each canvas shape, all in one memory pool. The first step of a
// shape runs eagerly and is the warm-up, so no step is done twice; it frees the other graphs, which are
// captured again on their next use. After too many shapes or a failed capture, everything runs eagerly.
class GraphCache {
 public:
  // Without `enabled` everything runs eagerly. With it, the current stream must not be the default one.
  // All ranks of `world` must run the same shapes in the same order; a capture that fails on one is dropped
  // on all.
  explicit GraphCache(bool enabled, World* world = nullptr);
  ~GraphCache();

  // For one canvas, `work` must always queue the same operations on the same memory.
  void run(ImageSize canvas, const std::function<void()>& work);

  int graph_count() const;

 private:
  struct Graphs;
  std::unique_ptr<Graphs> graphs_;
};

}  // namespace frcnn
