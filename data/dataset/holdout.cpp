#include "data/dataset/holdout.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "common/log.h"
#include "data/dataset/related_images.h"
#include "data/dataset/video_frames.h"
#include "data/files/digest.h"
#include "data/files/fold.h"
#include "data/files/paths.h"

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

using Groups = std::map<uint64_t, Indices>;  // by rank

// Chooses about `count` images, in groups that stay together.
class GroupChooser {
 public:
  GroupChooser(const Split& train, size_t count, const DataOptions& options)
      : train_(train),
        count_(count),
        options_(options),
        all_(train.images.size()),
        largest_(std::max(2 * count, all_.size() / 3)) {
    std::iota(all_.begin(), all_.end(), 0);
    totals_ = boxes_by_label(train, all_);
  }

  Indices by_source() const { return choose(sources_of(all_)); }

  // Whole videos if there are enough of them, and else stretches, of which only the ends are near a frame
  // that is trained on.
  Indices by_scene() const {
    // A larger series that is not surely a video may be a kind of scene, such as night_12, which training
    // needs.
    const std::vector<Video> videos = find_videos(train_, count_ + count_ / 2);
    Indices frames, stills;
    for (const Video& video : videos) std::ranges::copy(video.frames, std::back_inserter(frames));
    std::ranges::sort(frames);
    std::ranges::set_difference(all_, frames, std::back_inserter(stills));
    Groups groups = sources_of(stills);
    std::vector<const Video*> too_long;
    for (const Video& video : videos) {
      if (video.frames.size() > largest_ || takes_a_class(video.frames)) {
        too_long.push_back(&video);
      } else {
        groups[rank_of(video.name, options_.holdout_seed)] = video.frames;
      }
    }
    if (Indices held = choose(groups); !held.empty()) return held;
    for (const Video* video : too_long) add_stretches(*video, groups);
    if (std::ranges::any_of(too_long, &Video::is_sure)) {
      log_warning(
          "there are too few videos to hold out a whole one; stretches of frames are, so the AP on 'val' may "
          "flatter");
    }
    return choose(groups);
  }

 private:
  bool takes_a_class(const Indices& images) const {
    const auto is_all_of_it = [&](const auto& entry) { return entry.second == totals_.at(entry.first); };
    return images.size() > 1 && std::ranges::any_of(boxes_by_label(train_, images), is_all_of_it);
  }

  // Several files that have all of a class's boxes are not held out together: "road_patch_7" is rather named
  // for its class than cut from one photo, and if they are one photo's, the class needs it for training.
  Groups sources_of(Indices rest) const {
    Groups sources;
    for (const bool trusts_words : {true, false}) {
      Groups groups;
      for (const size_t index : std::exchange(rest, {}))
        groups[rank_of(source_of(train_.images[index].path, trusts_words), options_.holdout_seed)].push_back(
            index);
      for (auto& [rank, images] : groups)
        std::ranges::copy(images, std::back_inserter(takes_a_class(images) ? rest : sources[rank]));
    }
    return sources;
  }

  void add_stretches(const Video& video, Groups& groups) const {
    const auto source = [&](size_t place) { return source_of(train_.images[video.frames[place]].path); };
    const auto length =
        std::max<size_t>(1, std::llround(options_.holdout_share * static_cast<double>(video.frames.size())));
    Indices stretch;
    for (size_t place = 0; place < video.frames.size(); ++place) {
      stretch.push_back(video.frames[place]);
      if (stretch.size() < length || (place + 1 < video.frames.size() && source(place + 1) == source(place)))
        continue;
      if (!takes_a_class(stretch))
        groups[rank_of(fmt::format("{}/{}", video.name, place), options_.holdout_seed)] = stretch;
      stretch.clear();
    }
  }

  // Whole groups, as near to the count as they come. Empty if there are too few of them.
  Indices choose(const Groups& groups) const {
    Indices held;
    for (const auto& [rank, images] : groups) {
      if (images.size() > largest_ || held.size() + images.size() == all_.size()) continue;
      if (2 * held.size() >= count_ && 2 * held.size() + images.size() > 2 * count_) break;
      held.insert(held.end(), images.begin(), images.end());
    }
    return 2 * held.size() >= count_ ? held : Indices();
  }

  const Split& train_;
  size_t count_;
  const DataOptions& options_;
  Indices all_;
  size_t largest_;  // of the groups that may be held out
  std::map<int, size_t> totals_;
};

}  // namespace

HoldoutBy holdout_rule(const DataOptions& options) {
  return options.holdout_by == HoldoutBy::kAuto ? HoldoutBy::kScene : options.holdout_by;
}

Split take_holdout(Split& train, const DataOptions& options) {
  const size_t total = train.images.size();
  if (total == 1) {
    log_warning("there is no 'val' split, and the only training image serves as one: its scores say little");
    return {"val", train.images, train.class_ids};
  }
  const auto count =
      std::clamp<size_t>(std::llround(options.holdout_share * static_cast<double>(total)), 1, total - 1);
  const HoldoutBy rule = holdout_rule(options);
  Indices held;
  if (rule == HoldoutBy::kScene) held = GroupChooser(train, count, options).by_scene();
  if (rule == HoldoutBy::kSource) held = GroupChooser(train, count, options).by_source();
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
