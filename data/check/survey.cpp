#include "data/check/survey.h"

#include <algorithm>
#include <atomic>
#include <set>
#include <unordered_map>

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/parallel.h"
#include "data/dataset/splits.h"
#include "data/files/fold.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/load_dataset.h"
#include "data/images/images.h"

namespace frcnn {
namespace {

std::set<std::string> unusable_images(const Dataset& dataset) {
  std::set<std::string> files;
  for (const auto& [file, kind, message] : dataset.problems) {
    if (kind == kMissingImage || kind == kUnreadableImage || kind == kSizeMismatch) files.insert(file);
  }
  return files;
}

struct Decoded {
  size_t digest = 0;  // of the file's bytes; 0 if it is unusable
  std::string failure;
};

std::vector<Decoded> decode_all(const Split& split, const std::set<std::string>& unusable, int bit_depth) {
  std::vector<Decoded> results(split.images.size());
  std::atomic<size_t> begun = 0;
  parallel_for_each(split.images.size(), [&](size_t index) {
    const ImageRecord& image = split.images[index];
    if (const size_t count = begun++; count % 64 == 0) {
      set_status_line(fmt::format("decoding {}: {} of {}", split.name, count, split.images.size()));
    }
    if (unusable.contains(image.path)) return;
    try {
      read_input_image(image, {.bit_depth = bit_depth});
      results[index].digest = std::hash<std::string>()(read_file(image.path, kMaxImageBytes));
    } catch (const InputError& error) {
      results[index].failure = cause_of(error, image.path);
    }
  });
  set_status_line("");
  return results;
}

void inspect_images(Dataset& dataset, int bit_depth) {
  const std::set<std::string> unusable = unusable_images(dataset);
  std::unordered_map<size_t, std::pair<const Split*, const ImageRecord*>> first_seen;
  for (const Split& split : dataset.splits) {
    const std::vector<Decoded> results = decode_all(split, unusable, bit_depth);
    for (size_t index = 0; index < results.size(); ++index) {
      const ImageRecord& image = split.images[index];
      const auto& [digest, failure] = results[index];
      if (!failure.empty()) dataset.problems.push_back({image.path, kUnreadableImage, failure});
      if (digest == 0) continue;
      const auto [found, is_new] = first_seen.try_emplace(digest, &split, &image);
      if (is_new) continue;
      const auto [first_split, first] = found->second;
      dataset.problems.push_back({image.path,
                                  first_split == &split ? "duplicate_image" : "duplicate_across_splits",
                                  fmt::format("this image of '{}' is the same as {} of '{}'", split.name,
                                              name_of(first->path), first_split->name)});
    }
  }
}

size_t repeated_boxes(const ImageRecord& image) {
  std::set<std::tuple<int, double, double, double, double>> distinct;
  for (const Object& box : image.objects) distinct.emplace(box.label, box.x, box.y, box.width, box.height);
  return image.objects.size() - distinct.size();
}

SplitCounts count_split(Dataset& dataset, const Split& split) {
  SplitCounts counts{.name = split.name,
                     .images = split.images.size(),
                     .masks = count_masks(split),
                     .poses = count_poses(split),
                     .rotated_boxes = count_rotated_boxes(split)};
  counts.per_class.resize(dataset.classes.size());
  for (const ImageRecord& image : split.images) {
    counts.boxes += image.objects.size();
    counts.ignored_boxes += std::ranges::count_if(image.objects, &Object::ignored);
    counts.empty_images += image.objects.empty() ? 1 : 0;
    counts.most_boxes = std::max(counts.most_boxes, image.objects.size());
    for (const Object& object : image.objects) ++counts.per_class[object.label];
    if (const size_t repeats = repeated_boxes(image); repeats > 0) {
      dataset.problems.push_back(
          {image.path, "duplicate_box", fmt::format("{} boxes repeat another exactly; kept", repeats)});
    }
  }
  return counts;
}

void inspect_classes(Dataset& dataset, const Survey& survey, const std::string& path) {
  std::unordered_map<std::string, std::string> spellings;
  for (size_t label = 0; label < dataset.classes.size(); ++label) {
    const std::string& name = dataset.classes[label].name;
    if (const auto [other, is_new] = spellings.emplace(fold(name), name); !is_new) {
      dataset.problems.push_back(
          {path, "similar_classes", fmt::format("'{}' and '{}' are separate classes", other->second, name)});
    }
    const auto has_boxes = [&](const SplitCounts& split) { return split.per_class[label] > 0; };
    if (!has_boxes(survey.splits.front()) && std::ranges::any_of(survey.splits, has_boxes)) {
      dataset.problems.push_back(
          {path, "class_not_in_training",
           fmt::format("'{}' has boxes, but none in '{}'", name, survey.splits.front().name)});
    }
  }
}

// Throws what training would.
void require_trainable(Dataset dataset, const DataOptions& options) {
  refuse_invalid_annotations(dataset);
  ensure_train_and_val(dataset, options);
  const std::set<std::string> unusable = unusable_images(dataset);
  const auto is_unusable = [&](const ImageRecord& image) { return unusable.contains(image.path); };
  const std::vector<ImageRecord>& train = select_split(dataset, "train").images;
  const auto count = std::ranges::count_if(train, is_unusable);
  if (static_cast<double>(count) > options.max_unreadable_share * static_cast<double>(train.size())) {
    throw InputError(
        "{} of the {} training images cannot be used, such as {}; that is more than "
        "data.max_unreadable_share={}",
        count, train.size(), std::ranges::find_if(train, is_unusable)->path, options.max_unreadable_share);
  }
  const std::vector<ImageRecord>& val = select_split(dataset, "val").images;
  if (const auto bad = std::ranges::find_if(val, is_unusable); bad != val.end()) {
    throw InputError("{}: cannot be used, and validation needs every one of its images", bad->path);
  }
}

}  // namespace

Survey survey_dataset(Dataset& dataset, const DataOptions& data, const InputOptions& input,
                      const AnchorOptions& anchors, MapLevels levels) {
  Survey survey{
      .boxes =
          measure_boxes(dataset.splits, input, fit_anchors(anchors, dataset.splits.front(), input), levels),
      .bit_depth = input.bit_depth != 0 ? input.bit_depth : measure_bit_depth(dataset.splits.front()),
      .input = input};
  for (const Split& split : dataset.splits) survey.splits.push_back(count_split(dataset, split));
  inspect_classes(dataset, survey, normal_path(data.path));
  inspect_images(dataset, survey.bit_depth);
  std::ranges::stable_sort(dataset.problems, {}, &Problem::file);
  try {
    require_trainable(dataset, data);
  } catch (const InputError& error) {
    const std::string_view message = error.what();
    survey.obstacle = message.substr(0, message.find('\n'));
  }
  return survey;
}

std::vector<const ImageRecord*> pick_samples(const Dataset& dataset, const Split& split, size_t count) {
  const std::set<std::string> unusable = unusable_images(dataset);
  std::vector<const ImageRecord*> usable;
  for (const ImageRecord& image : split.images) {
    if (!unusable.contains(image.path)) usable.push_back(&image);
  }
  std::vector<const ImageRecord*> samples(std::min(count, usable.size()));
  for (size_t index = 0; index < samples.size(); ++index)
    samples[index] = usable[index * usable.size() / samples.size()];
  return samples;
}

}  // namespace frcnn
