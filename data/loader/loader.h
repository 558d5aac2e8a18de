#pragma once

#include <climits>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "data/loader/example.h"
#include "data/loader/sampler.h"

namespace frcnn {

struct LoaderOptions {
  ExampleOptions example;
  int batch_size = 1;  // over all ranks
  int rank = 0;
  int ranks = 1;
  uint64_t seed = 0;
  bool divide_by_sampled = false;
  int workers = 1;
  int prefetch = 2;
  double max_unreadable_share = 0;
  int first_plain_step = INT_MAX;  // see augment.plain_share
  decltype(&write_anchor_targets) write_targets =
      write_anchor_targets;  // what a worker does after augmenting
};

// Gives the memory of one batch; for a GPU it is pinned.
using BatchAllocator = std::function<std::shared_ptr<std::byte>(size_t bytes)>;
std::shared_ptr<std::byte> allocate_on_heap(size_t bytes);

// Worker threads fill a ring of reused buffers, one image at a time. Each batch is a function of the seed and
// its step, whatever the number of workers. An unreadable image is replaced by the next readable one, with a
// warning.
class Loader {
 public:
  // `split` must outlive the loader.
  Loader(const Split& split, LoaderOptions options, int first_step,
         const BatchAllocator& allocate = allocate_on_heap);
  ~Loader();

  // Waits for the next step's batch, which stays valid until the following call. Rethrows a worker's error,
  // and throws once too many images have been unreadable.
  HostBatch next();

  const std::vector<BatchLayout>& layouts() const { return layouts_; }  // of each canvas, the largest first
  double waited_seconds() const { return waited_seconds_; }             // within `next`, in total

 private:
  struct Slot {
    std::shared_ptr<std::byte> buffer;
    StepPlan plan;
    int step = -1;
    int unfinished_images = 0;
    std::map<int, std::string> unreadable;  // image index -> why
    std::exception_ptr error;
  };

  void work();
  void load(Slot& slot, int row);
  std::optional<LabelledImage> read(Slot& slot, int index);
  void count_unreadable(const Slot& slot);
  HostBatch view(const Slot& slot) const;
  Slot& slot_of(int step) { return slots_[step % slots_.size()]; }

  const Split& split_;
  const LoaderOptions options_;
  const ExampleOptions plain_example_;
  const size_t max_unreadable_;
  BatchShape shape_;
  std::vector<BatchLayout> layouts_;
  std::set<int> unreadable_;
  double waited_seconds_ = 0;

  std::mutex mutex_;  // guards what follows, but for a slot's buffer and plan
  std::condition_variable slot_freed_;
  std::condition_variable slot_filled_;
  Sampler sampler_;
  std::vector<Slot> slots_;
  int oldest_step_;  // that still holds its slot
  int next_step_;    // that `next` will return
  int work_step_;    // and the row that the next free worker takes
  int work_row_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace frcnn
