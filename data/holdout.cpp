#include "data/holdout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "common/log.h"
#include "data/digest.h"
#include "data/formats/paths.h"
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

// Whole sources, as near to `count` images as they come. Empty if there are too few of them.
Indices choose_by_source(const Split& train, size_t count, int seed) {
  const size_t total = train.images.size();
  std::map<uint64_t, Indices> sources;
  for (size_t index = 0; index < total; ++index)
    sources[rank_of(source_of(train.images[index].path), seed)].push_back(index);
  const size_t largest = std::max(2 * count, total / 3);
  Indices held;
  for (const auto& [rank, images] : sources) {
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
  const bool is_by_name = held.empty();
  if (is_by_name) held = choose_by_name(train, count, options.holdout_seed);

  std::vector<bool> is_held(total);
  for (const size_t index : held) is_held[index] = true;
  Split val{.name = "val", .class_ids = train.class_ids};
  std::vector<ImageRecord> all = std::exchange(train.images, {});
  for (size_t index = 0; index < total; ++index)
    (is_held[index] ? val : train).images.push_back(std::move(all[index]));
  log_info("there is no 'val' split: {} of the {} training images are held out (data.holdout_seed={})",
           held.size(), total, options.holdout_seed);
  if (is_by_name) {
    for (const Problem& problem : find_overlap(train, val, options.path)) log_warning("{}", problem.message);
  }
  return val;
}

}  // namespace frcnn
