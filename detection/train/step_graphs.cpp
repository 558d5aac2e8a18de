#include "detection/train/step_graphs.h"

#include "detection/device/device.h"
#include "detection/device/graph_cache.h"

namespace frcnn {
namespace {

constexpr int kMostShortages = 3;

}  // namespace

bool fits_on_all_ranks(World* world, const FailedPaths& failed, const std::function<void()>& work) {
  bool fits = true;
  try {
    work();
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    clear_last_error();
    fits = false;
  }
  if (world == nullptr) return fits;

  std::string own(1, fits ? '0' : '1');
  for (const FastPath path : kFastPaths) own += failed.has(path) ? '1' : '0';
  for (const std::string& failures : world->all_gather(own)) {
    fits = fits && failures.front() == '0';
    for (size_t index = 0; index < kFastPaths.size(); ++index) {
      if (failures.at(1 + index) == '1') failed.give_up(kFastPaths.at(index), "another rank has to");
    }
  }
  return fits;
}

bool StepGraphs::is_on() const { return enabled_ && GraphPool::is_usable(failed_); }

bool StepGraphs::begin(const Shape& largest, size_t bytes, const Work& work) {
  pool_bytes_ = bytes;
  return !is_on() || add(largest, work);
}

void StepGraphs::run(const Shape& shape, const Work& work) {
  if (is_on() && !by_shape_.contains(shape) && count() < kMostGraphs) {
    // The graphs are gone after a shortage, and come back as their shapes do.
    if (!add(shape, work) && ++shortages_ == kMostShortages)
      failed_.give_up(FastPath::kGraphs, "they keep running out of memory");
  }
  const auto found = by_shape_.find(shape);
  found != by_shape_.end() ? found->second() : lend_memory(work.step);
}

// Returns false if memory runs out.
bool StepGraphs::add(const Shape& shape, const Work& work) {
  const auto warm_up = [&] {
    if (!pool_) {
      free_cached_memory();
      pool_.emplace().reserve(pool_bytes_);
    }
    pool_->lend(work.warm_up);
  };
  const auto capture = [&] {
    try {
      by_shape_[shape] = pool_->capture(work.step);
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      failed_.give_up(FastPath::kGraphs, "a capture failed: " + first_line_of(error));
    }
  };
  const bool fits = fits_on_all_ranks(world_, failed_, warm_up) &&
                    (!is_on() || fits_on_all_ranks(world_, failed_, capture));
  if (!fits || !is_on()) drop();
  return fits;
}

void StepGraphs::drop() {
  synchronize(device_);
  by_shape_.clear();
  pool_.reset();
  free_cached_memory();
}

}  // namespace frcnn
