#include "detection/train/graph_cache.h"

#ifdef FRCNN_WITH_CUDA
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <algorithm>
#include <map>

#include "common/log.h"
#endif

namespace frcnn {

#ifdef FRCNN_WITH_CUDA

struct GraphCache::Graphs {
  using Graph = std::unique_ptr<at::cuda::CUDAGraph>;
  static constexpr size_t kMostShapes = 32;

  explicit Graphs(World* ranks) : world(ranks) {}

  // Null if the capture failed. Nothing has run in either case.
  Graph capture(const std::function<void()>& work) {
    // What the eager steps have left in the cache is of no use to the graphs' own pool.
    c10::cuda::device_synchronize();
    c10::cuda::CUDACachingAllocator::emptyCache();
    auto graph = std::make_unique<at::cuda::CUDAGraph>();
    // Thread-local, so that other threads may go on calling CUDA.
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    std::string failure;
    const auto attempt = [&](const std::function<void()>& action) {
      try {
        action();
      } catch (const std::exception& error) {
        if (failure.empty()) failure = error.what();
      }
    };
    attempt(work);
    attempt([&] { graph->capture_end(); });
    if (!failure.empty()) {
      static_cast<void>(cudaGetLastError());
      log_warning("going on without new CUDA graphs, since a capture failed: {}",
                  failure.substr(0, failure.find('\n')));
    }
    // NCCL demands that a collective be captured on all ranks or on none.
    if (!(world != nullptr ? world->any(!failure.empty()) : !failure.empty())) return graph;
    has_failed = true;
    return nullptr;
  }

  void run(ImageSize canvas, const std::function<void()>& work) {
    const auto found = by_shape.find({canvas.height, canvas.width});
    if (found == by_shape.end()) {
      if (by_shape.size() < kMostShapes) by_shape.emplace(std::pair(canvas.height, canvas.width), nullptr);
      work();
      return;
    }
    Graph& graph = found->second;
    if (!graph && !has_failed) graph = capture(work);
    graph ? graph->replay() : work();
  }

  int count() const {
    return static_cast<int>(
        std::ranges::count_if(by_shape, [](const auto& item) { return item.second != nullptr; }));
  }

  World* world;
  at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
  std::map<std::pair<int, int>, Graph> by_shape;
  bool has_failed = false;
};

#else

struct GraphCache::Graphs {
  explicit Graphs(World* /*world*/) {}
  static void run(ImageSize /*canvas*/, const std::function<void()>& work) { work(); }
  static int count() { return 0; }
};

#endif

GraphCache::GraphCache(bool enabled, World* world)
    : graphs_(enabled ? std::make_unique<Graphs>(world) : nullptr) {}

GraphCache::~GraphCache() = default;

void GraphCache::run(ImageSize canvas, const std::function<void()>& work) {
  graphs_ ? graphs_->run(canvas, work) : work();
}

int GraphCache::graph_count() const { return graphs_ ? graphs_->count() : 0; }

}  // namespace frcnn
