#include "data/holdout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "common/log.h"
#include "data/digest.h"
#include "data/paths.h"
#include "data/related_images.h"

namespace frcnn {
namespace {

using Indices = std::vector<size_t>;

uint64_t rank_of(std::string_view name, int seed) { return Digest().add_number(seed).add_text(name).value(); }

// Roboflow's copies of one image differ after ".rf.", and rank together; the count may still part them.
Indices choose_by_name(const Split& train, size_t count, int seed) {
  std::vector<std::pair<uint64_t, size_t>> ranks;
  for (size_t index = 0; index < train.images.size(); ++index) {
    const std::string stem = fold_latin(image_stem(train.images[index].path));
    ranks.emplace_back(rank_of(stem.substr(0, stem.find(".rf.")), seed), index);
  }
  std::ranges::sort(ranks);
  Indices held(count);
  for (size_t rank = 0; rank < count; ++rank) held[rank] = ranks[rank].second;
  return held;
}

std::map<int, size_t> boxes_by_label(const Split& train, const Indices& images) {
  std::map<int, size_t> counts;
  for (const size_t index : images) {
    for (const Object& object : train.images[index].objects) ++counts[object.label];
  }
  return counts;
}

// By rank. Several files that have all of a class's boxes are not held out together: "road_patch_7" is rather
// named for its class than cut from one photo, and if they are one photo's, the class needs it for training.
std::map<uint64_t, Indices> group_by_source(const Split& train, int seed) {
  Indices all(train.images.size());
  std::iota(all.begin(), all.end(), 0);
  const std::map<int, size_t> totals = boxes_by_label(train, all);
  std::map<uint64_t, Indices> sources;
  for (const bool trusts_words : {true, false}) {
    std::map<uint64_t, Indices> groups;
    for (const size_t index : std::exchange(all, {}))
      groups[rank_of(source_of(train.images[index].path, trusts_words), seed)].push_back(index);
    for (auto& [rank, images] : groups) {
      const auto is_all_of_it = [&](const auto& entry) { return entry.second == totals.at(entry.first); };
      const bool takes_a_class =
          images.size() > 1 && std::ranges::any_of(boxes_by_label(train, images), is_all_of_it);
      std::ranges::copy(images, std::back_inserter(takes_a_class ? all : sources[rank]));
    }
  }
  return sources;
}

// Whole sources, as near to `count` images as they come. Empty if there are too few of them.
Indices choose_by_source(const Split& train, size_t count, int seed) {
  const size_t total = train.images.size();
  const size_t largest = std::max(2 * count, total / 3);
  Indices held;
  for (const auto& [rank, images] : group_by_source(train, seed)) {
    if (images.size() > largest || held.size() + images.size() == total) continue;
    if (2 * held.size() >= count && 2 * held.size() + images.size() > 2 * count) break;
    held.insert(held.end(), images.begin(), images.end());
  }
  return 2 * held.size() >= count ? held : Indices();
}

}  // namespace

Split take_holdout(Split& train, const DataOptions& options) {
  const size_t total = train.images.size();
  if (total == 1) {
    log_warning("there is no 'val' split, and the only training image serves as one: its scores say little");
    return {"val", train.images, train.class_ids};
  }
  const auto count =
      std::clamp<size_t>(std::llround(options.holdout_share * static_cast<double>(total)), 1, total - 1);
  Indices held =
      options.holds_out_by_source() ? choose_by_source(train, count, options.holdout_seed) : Indices();
  if (held.empty()) held = choose_by_name(train, count, options.holdout_seed);

  std::vector<bool> is_held(total);
  for (const size_t index : held) is_held[index] = true;
  Split val{.name = "val", .class_ids = train.class_ids};
  std::vector<ImageRecord> all = std::exchange(train.images, {});
  for (size_t index = 0; index < total; ++index)
    (is_held[index] ? val : train).images.push_back(std::move(all[index]));
  log_info("there is no 'val' split: {} of the {} training images are held out (data.holdout_seed={})",
           held.size(), total, options.holdout_seed);
  for (const Problem& problem : find_overlap(train, val, options.path)) log_warning("{}", problem.message);
  return val;
}

}  // namespace frcnn
