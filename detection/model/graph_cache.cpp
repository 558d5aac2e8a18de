#include "detection/model/graph_cache.h"

#include <array>

#ifdef FRCNN_WITH_CUDA
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>

#include <algorithm>
#include <map>

#include "common/log.h"
#endif

namespace frcnn {

using Shape = std::array<int, 3>;

#ifdef FRCNN_WITH_CUDA

namespace {

// The first line of what `action` throws, or nothing.
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
    return "";
  } catch (const std::exception& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
}

void free_cached_memory() {
  c10::cuda::device_synchronize();
  c10::cuda::CUDACachingAllocator::emptyCache();
}

}  // namespace

struct GraphCache::Graphs {
  using Graph = std::unique_ptr<at::cuda::CUDAGraph>;

  explicit Graphs(GraphCacheOptions given) : options(std::move(given)) {}

  // Null if the capture failed. Nothing has run in either case.
  Graph capture(const std::function<void()>& work) {
    free_cached_memory();  // What the eager runs have left there is of no use to the graphs' own pool.
    auto graph = std::make_unique<at::cuda::CUDAGraph>();
    // Thread-local, so that other threads may go on calling CUDA.
    graph->capture_begin(pool, cudaStreamCaptureModeThreadLocal);
    std::string failure = failure_of(work);
    if (const std::string at_end = failure_of([&] { graph->capture_end(); }); !at_end.empty()) {
      leave_capture_mode();
      if (failure.empty()) failure = at_end;
    }
    if (!failure.empty()) log_warning("going on without CUDA graphs, since a capture failed: {}", failure);
    return options.any_failed(!failure.empty()) ? nullptr : std::move(graph);
  }

  // A capture_end that throws leaves both allocators serving the pool.
  void leave_capture_mode() const {
    static_cast<void>(cudaGetLastError());
    failure_of([&] {
      c10::cuda::CUDACachingAllocator::endAllocateToPool(c10::cuda::current_device(), pool);
      c10::cuda::CUDACachingAllocator::releasePool(c10::cuda::current_device(), pool);
    });
    failure_of([&] {
      at::getHostAllocator(at::kCUDA)->end_allocate_to_pool(pool);
      at::getHostAllocator(at::kCUDA)->release_pool(pool);
    });
  }

  void drop_graphs() {
    if (count() == 0) return;
    c10::cuda::device_synchronize();
    for (auto& [shape, graph] : by_shape) graph.reset();
    pool = at::cuda::graph_pool_handle();
    free_cached_memory();
  }

  void run(const Shape& shape, const std::function<void()>& work) {
    if (!has_given_up) {
      const bool trains = options.work == GraphWork::kTraining;
      const auto [place, is_new] = by_shape.try_emplace(shape);
      Graph& graph = place->second;
      if (!is_new && !graph && count() < kMostShapes) {
        if (!trains) work();
        graph = capture(work);
        has_given_up = !graph;
      }
      if (graph) {
        graph->replay();
        return;
      }
      has_given_up = has_given_up || (trains && std::ssize(by_shape) > kMostShapes);
      if (has_given_up || trains) drop_graphs();
    }
    work();
  }

  int count() const {
    return static_cast<int>(
        std::ranges::count_if(by_shape, [](const auto& item) { return item.second != nullptr; }));
  }

  GraphCacheOptions options;
  at::cuda::MempoolId_t pool = at::cuda::graph_pool_handle();
  std::map<Shape, Graph> by_shape;
  bool has_given_up = false;
};

#else

struct GraphCache::Graphs {
  explicit Graphs(const GraphCacheOptions& /*options*/) {}
  static void run(const Shape& /*shape*/, const std::function<void()>& work) { work(); }
  static int count() { return 0; }
};

#endif

GraphCache::GraphCache(const GraphCacheOptions& options)
    : graphs_(options.enabled ? std::make_unique<Graphs>(options) : nullptr) {}

GraphCache::~GraphCache() = default;

void GraphCache::run(int images, ImageSize canvas, const std::function<void()>& work) {
  graphs_ ? graphs_->run({images, canvas.height, canvas.width}, work) : work();
}

int GraphCache::graph_count() const { return graphs_ ? graphs_->count() : 0; }

}  // namespace frcnn
