#include "data/formats/rival_formats.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "data/dataset/class_match.h"
#include "data/dataset/classes.h"
#include "data/files/fold.h"
#include "data/files/paths.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

struct Labelled {
  const ImageRecord* image;
  const std::string* split;
};

bool has_problem(const Dataset& dataset, const char* kind) {
  return std::ranges::count(dataset.problems, kind, &Problem::kind) > 0;
}

class Comparison {
 public:
  Comparison(const Dataset& chosen, const Dataset& other, const DataOptions& options)
      : chosen_(chosen),
        other_(other),
        labels_(match_names(class_names(other.classes), class_names(chosen.classes))),
        has_names_(!has_problem(chosen, "unnamed_classes") && !has_problem(other, "unnamed_classes")),
        has_chosen_classes_(!options.classes.empty()) {}

  bool has_boxes(const ImageRecord& theirs) const {
    return std::ranges::any_of(theirs.objects,
                               [&](const Object& box) { return counts(box) && !box.ignored(); });
  }

  std::string difference(Labelled ours, Labelled theirs) const {
    const std::string_view name = name_of(ours.image->path);
    // One table of all the images may have any name, such as test.csv.
    const bool is_undivided = other_.splits.size() == 1 && chosen_.splits.size() > 1;
    if (!is_undivided && *ours.split != *theirs.split && *ours.split != "all" && *theirs.split != "all") {
      return fmt::format("{} is in '{}' as {} and in '{}' as {}", name, *ours.split, chosen_.format,
                         *theirs.split, other_.format);
    }
    if (have_same_boxes(*ours.image, *theirs.image)) return {};
    const size_t our_count = ours.image->objects.size(), their_count = theirs.image->objects.size();
    if (our_count == their_count) return fmt::format("the boxes of {} differ in place or class", name);
    return fmt::format("{} has {} boxes as {} and {} as {}", name, our_count, chosen_.format, their_count,
                       other_.format);
  }

 private:
  bool counts(const Object& theirs) const { return !has_chosen_classes_ || labels_[theirs.label] >= 0; }

  bool have_same_boxes(const ImageRecord& ours, const ImageRecord& theirs) const {
    constexpr double kRoundingPixels = 1.5;  // with the pixel by which VOC's corners may differ
    constexpr double kRoundingShare = 0.001;
    constexpr double kOtherShape = 0.02;
    const bool has_sizes = ours.size.width > 0 && theirs.size.width > 0 &&
                           ours.size != ImageSize{theirs.size.width, theirs.size.height};
    const double across = has_sizes ? 1.0 * ours.size.width / theirs.size.width : 1;
    const double down = has_sizes ? 1.0 * ours.size.height / theirs.size.height : 1;
    // A copy of another shape may be cropped or padded, so its boxes cannot be compared.
    if (std::abs(across / down - 1) > kOtherShape) return true;
    const double slack = kRoundingPixels * std::max({1.0, across, down}) +
                         kRoundingShare * std::max(ours.size.width, ours.size.height);
    const auto shown = [&](const Object& box) {
      return ours.size.width > 0 ? clip(box.box(), ours.size) : box.box();
    };
    const auto is_needed = [&](const Object& box) {
      return !box.ignored() && std::min(shown(box).width(), shown(box).height()) > slack;
    };
    std::multimap<float, const Object*> by_left;
    std::set<const Object*> unmatched;
    for (const Object& box : ours.objects) {
      by_left.emplace(shown(box).x1, &box);
      if (is_needed(box)) unmatched.insert(&box);
    }
    for (Object box : theirs.objects) {
      box.scale(across, down);
      const Box a = shown(box);
      bool is_matched = !counts(box) || !is_needed(box);
      for (auto near = by_left.lower_bound(static_cast<float>(a.x1 - slack));
           near != by_left.end() && near->first <= a.x1 + slack; ++near) {
        const Box b = shown(*near->second);
        if (std::max({std::abs(a.y1 - b.y1), std::abs(a.x2 - b.x2), std::abs(a.y2 - b.y2)}) > slack) continue;
        if (has_names_ && labels_[box.label] != near->second->label) continue;
        unmatched.erase(near->second);
        is_matched = true;
      }
      if (!is_matched) return false;
    }
    return unmatched.empty();
  }

  const Dataset& chosen_;
  const Dataset& other_;
  std::vector<int> labels_;  // ours, for each of theirs
  bool has_names_;
  bool has_chosen_classes_;
};

}  // namespace

std::string disagreement(const Dataset& chosen, const Dataset& other, const Draft& draft) {
  std::unordered_map<std::string, std::vector<Labelled>> by_stem;
  for (const Split& split : chosen.splits) {
    for (const ImageRecord& image : split.images)
      by_stem[fold(image_stem(image.path))].push_back({&image, &split.name});
  }
  std::set<std::string_view> unlabelled;
  for (const Problem& problem : other.problems) {
    if (problem.kind == kNoLabelFile) unlabelled.insert(problem.file);
  }
  const Comparison comparison(chosen, other, draft.options);
  for (const Split& split : other.splits) {
    for (const ImageRecord& image : split.images) {
      if (unlabelled.contains(image.path)) continue;
      const std::string_view stem = image_stem(image.path);
      const auto namesakes = by_stem.find(fold(stem));
      if (namesakes == by_stem.end()) {
        // Those of images that lie elsewhere are another dataset.
        if (comparison.has_boxes(image) && std::ranges::any_of(draft.files.with_stem(stem), is_image_name))
          return fmt::format("{} is labelled only as {}", name_of(image.path), other.format);
        continue;
      }
      std::string difference;
      for (const Labelled& ours : namesakes->second) {
        std::string own = comparison.difference(ours, {&image, &split.name});
        if (difference.empty() || own.empty() || *ours.split == split.name) difference = std::move(own);
        if (difference.empty()) break;
      }
      if (!difference.empty()) return difference;
    }
  }
  return {};
}

}  // namespace frcnn
