#pragma once

#include <array>
#include <map>
#include <optional>

#include "detection/device/graph_pool.h"
#include "detection/dist/world.h"
#include "ops/box.h"

namespace frcnn {

// Runs `work` on this rank's GPU, and returns whether it found its memory on every rank. A fast path that one
// rank has given up by then is given up by all. `world` may be null.
bool fits_on_all_ranks(World* world, const FailedPaths& failed, const std::function<void()>& work);

// Training steps as one CUDA graph for each shape. NCCL demands that a collective be captured on all ranks or
// on none, so all ranks run the same shapes in the same order, and meet each failure together.
class StepGraphs {
 public:
  struct Work {
    // The step's passes, without collectives and without effect. It lets cuDNN and cuBLAS set up for the
    // shape.
    std::function<void()> warm_up;
    std::function<void()> step;  // For one shape, always the same operations on the same memory.
  };
  using Shape = std::array<int, 3>;  // images, height, width

  // If `enabled`, the current stream is always the same one, and not the default one.
  StepGraphs(bool enabled, c10::Device device, FailedPaths failed, World* world)
      : enabled_(enabled), device_(device), failed_(std::move(failed)), world_(world) {}

  // Begins with the shape that needs the most memory, `bytes`. They are taken in one piece, from which every
  // other shape can cut its tensors. Returns false, and holds nothing, if memory runs out.
  bool begin(const Shape& largest, size_t bytes, const Work& work);

  // Captures a new shape first. Without a graph, the step runs eagerly.
  void run(const Shape& shape, const Work& work);

  // Runs `work`, which must free its tensors, in the memory that the graphs use only while they run.
  void lend_memory(const std::function<void()>& work) { pool_ ? pool_->lend(work) : work(); }

  int count() const { return static_cast<int>(by_shape_.size()); }

 private:
  bool is_on() const;
  bool add(const Shape& shape, const Work& work);
  void drop();

  bool enabled_;
  c10::Device device_;
  FailedPaths failed_;
  World* world_;
  size_t pool_bytes_ = 0;
  int shortages_ = 0;
  std::optional<GraphPool> pool_;
  std::map<Shape, Replay> by_shape_;
};

}  // namespace frcnn
