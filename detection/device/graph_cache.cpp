#include "detection/device/graph_cache.h"

#include "detection/device/device.h"

namespace frcnn {

bool GraphCache::replay(int images, ImageSize canvas) const {
  const auto found = by_shape_.find({images, canvas.height, canvas.width});
  if (found == by_shape_.end() || !found->second) return false;
  found->second();
  return true;
}

void GraphCache::run(int images, ImageSize canvas, const std::function<void()>& work) {
  if (!captures_ || graph_count_ == kMostGraphs || !GraphPool::is_usable(failed_)) return work();
  const auto [place, is_new] = by_shape_.try_emplace({images, canvas.height, canvas.width});
  if (!is_new) place->second = capture(work);
  place->second ? place->second() : work();
}

Replay GraphCache::capture(const std::function<void()>& work) {
  free_cached_memory();
  if (!pool_) pool_.emplace();
  try {
    Replay replay = pool_->capture(work);
    ++graph_count_;
    return replay;
  } catch (const std::exception& error) {
    // A smaller shape may still fit, but trying each again and again would cost more than graphs gain.
    if (is_out_of_memory(error)) {
      captures_ = false;
    } else {
      failed_.give_up(FastPath::kGraphs, "a capture failed: " + first_line_of(error));
    }
    return {};
  }
}

}  // namespace frcnn
