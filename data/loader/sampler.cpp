#include "data/loader/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "common/error.h"
#include "data/images/geometry.h"
#include "data/images/tiles.h"
#include "data/loader/example.h"
#include "ops/random.h"

namespace frcnn {
namespace {

enum Stream : uint64_t { kOrder, kScale, kImage, kMosaic };

// Width over height. These part the common 4:3 from 3:2 and wider, upright and lying.
constexpr std::array kAspectEdges = {1 / 1.4, 1.0, 1.4};

// A group too small to fill a batch joins a neighbour.
std::vector<std::vector<int>> group_by_aspect(const Split& split, const InputOptions& input,
                                              size_t batch_size) {
  std::array<std::vector<int>, kAspectEdges.size() + 1> ranges;
  for (int index = 0; index < std::ssize(split.images); ++index) {
    const ImageSize size = tile_size(split.images[index].size, input);
    const double aspect = static_cast<double>(size.width) / size.height;
    ranges.at(std::ranges::upper_bound(kAspectEdges, aspect) - kAspectEdges.begin()).push_back(index);
  }
  std::vector<std::vector<int>> groups;
  for (const std::vector<int>& range : ranges) {
    if (range.empty()) continue;
    if (groups.empty() || std::min(groups.back().size(), range.size()) >= batch_size) groups.emplace_back();
    groups.back().insert(groups.back().end(), range.begin(), range.end());
  }
  return groups;
}

ImageSize common_canvas(const Split& split, const std::vector<int>& images, const InputOptions& input,
                        double scale) {
  ImageSize largest;
  for (const int index : images) {
    const ImageSize size = resized_size(tile_size(split.images[index].size, input), input, scale);
    largest = {std::max(largest.height, size.height), std::max(largest.width, size.width)};
  }
  return canvas_size(largest);
}

std::set<int> labels_in(const ImageRecord& image) {
  std::set<int> labels;
  for (const Object& object : image.objects) {
    if (!object.ignored()) labels.insert(object.label);
  }
  return labels;
}

}  // namespace

std::vector<double> repeat_factors(const Split& split, double threshold) {
  std::vector<double> factors(split.images.size(), 1);
  if (threshold == 0) return factors;
  std::map<int, double> shares;
  for (const ImageRecord& image : split.images) {
    for (const int label : labels_in(image)) shares[label] += 1.0 / static_cast<double>(factors.size());
  }
  for (size_t index = 0; index < factors.size(); ++index) {
    for (const int label : labels_in(split.images[index])) {
      factors[index] = std::max(factors[index], std::sqrt(threshold / shares[label]));
    }
  }
  return factors;
}

Sampler::Sampler(const Split& split, const InputOptions& input, const AugmentOptions& augment, int batch_size,
                 uint64_t seed)
    : scales_(augment.scales),
      mosaic_chance_(augment.mosaic),
      paste_chance_(augment.copy_paste),
      repeats_(repeat_factors(split, augment.repeat_below)),
      batch_size_(batch_size),
      seed_(seed) {
  if (split.images.empty()) throw InputError("the split '{}' has no images to train on", split.name);
  for (size_t index = 0; index < repeats_.size(); ++index)
    repeats_[index] *= area_in_tiles(split.images[index].size, input);
  for (std::vector<int>& images : group_by_aspect(split, input, batch_size)) {
    Group& group = groups_.emplace_back(Group{std::move(images), {}});
    for (const double scale : scales_)
      group.canvases.push_back(common_canvas(split, group.images, input, scale));
    double length = 0;
    for (const int index : group.images) length += repeats_[index];
    group.epoch_length = static_cast<int>(std::lround(length));
    steps_per_epoch_ += (group.epoch_length + batch_size - 1) / batch_size;
  }
}

std::vector<ImageSize> Sampler::canvases() const {
  std::vector<ImageSize> distinct;
  for (const Group& group : groups_) {
    for (const ImageSize canvas : group.canvases) {
      if (std::ranges::find(distinct, canvas) == distinct.end()) distinct.push_back(canvas);
    }
  }
  return distinct;
}

void Sampler::shuffle(int epoch) {
  epoch_ = epoch;
  order_.clear();
  RandomStream random(random_bits(random_bits(seed_, kOrder), epoch));
  for (int index = 0; index < std::ssize(groups_); ++index) {
    Group& group = groups_[index];
    std::vector<int> images = group.images;
    random.choose(images.data(), images.size(), images.size());
    // Rounding the running sum gives each image one of the two counts next to its factor, and every epoch
    // the same length.
    group.order.clear();
    double shown = 0;
    for (const int image : images) {
      shown += repeats_[image];
      group.order.resize(std::lround(shown), image);
    }
    group.order.resize(group.epoch_length, images.back());
    random.choose(group.order.data(), group.order.size(), group.order.size());
    for (int first = 0; first < group.epoch_length; first += batch_size_) order_.push_back({index, first});
  }
  random.choose(order_.data(), order_.size(), order_.size());
}

StepPlan Sampler::plan(int step) {
  if (step / steps_per_epoch_ != epoch_) shuffle(step / steps_per_epoch_);
  const BatchPlace place = order_[step % steps_per_epoch_];
  const Group& group = groups_[place.group];
  const size_t scale = random_bits(random_bits(seed_, kScale), step) % scales_.size();
  const uint64_t step_key = random_bits(random_bits(seed_, kImage), step);

  StepPlan plan{.canvas = group.canvases[scale], .scale = scales_[scale]};
  for (int position = 0; position < batch_size_; ++position) {
    plan.images.push_back(group.order[(place.first + position) % group.epoch_length]);
    plan.keys.push_back(random_bits(step_key, position));
    RandomStream random(random_bits(random_bits(random_bits(seed_, kMosaic), step), position));
    const bool is_mosaic = random.uniform() < mosaic_chance_;
    for (int& companion : plan.companions.emplace_back(is_mosaic ? kMosaicImages - 1 : 0)) {
      companion = group.order[random.below(group.epoch_length)];
    }
    plan.donors.push_back(random.uniform() < paste_chance_ ? group.order[random.below(group.epoch_length)]
                                                           : -1);
  }
  return plan;
}

}  // namespace frcnn
