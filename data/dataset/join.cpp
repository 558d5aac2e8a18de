#include "data/dataset/join.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/error.h"
#include "data/dataset/classes.h"
#include "data/dataset/coverage.h"
#include "data/dataset/keypoints.h"
#include "data/dataset/splits.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

template <typename T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

void make_ids_distinct(Split& split) {
  std::set<std::string> seen;
  if (std::ranges::all_of(split.images,
                          [&](const ImageRecord& image) { return seen.insert(image.id.text).second; }))
    return;
  int number = 0;
  for (ImageRecord& image : split.images) image.id = {std::to_string(++number)};
}

// Each class once, as the first part that has it spells it. The other parts take that spelling.
std::vector<ClassInfo> join_classes(std::vector<Dataset>& parts, const DataOptions& options,
                                    const DataUse& use) {
  std::vector<std::vector<std::string>> lists;
  lists.reserve(parts.size());
  for (const Dataset& part : parts) lists.push_back(class_names(part.classes));
  const NameMatcher matcher = class_matcher(lists, options, use);
  std::vector<ClassInfo> classes;
  std::map<std::string, size_t> labels;
  for (Dataset& part : parts) {
    for (ClassInfo& entry : part.classes) {
      const auto [known, is_new] = labels.emplace(matcher.key(entry.name), classes.size());
      if (is_new) classes.push_back(entry);
      entry.name = classes[known->second].name;
    }
  }
  return classes;
}

// The classes of `joined` that a part with the classes `own` does not have, once both are renamed and chosen.
std::vector<std::string> classes_not_among(std::vector<ClassInfo> own, const Dataset& joined,
                                           DataOptions options, DataUse use) {
  use.needs_every_rename = false;
  options.classes.clear();
  Dataset part{.classes = std::move(own)};
  choose_classes(part, options, use);
  const std::vector<int> found = match_names(class_names(joined.classes), class_names(part.classes));
  std::vector<std::string> names;
  for (size_t label = 0; label < found.size() && !part.classes.empty(); ++label) {
    if (found[label] < 0) names.push_back(joined.classes[label].name);
  }
  return names;
}

void note_unlisted_classes(Dataset& joined, const std::vector<std::vector<ClassInfo>>& classes_of_parts,
                           const DataOptions& options, const DataUse& use) {
  const std::vector<std::string> paths = options.paths();
  for (size_t part = 0; part < paths.size(); ++part) {
    const std::vector<std::string> names = classes_not_among(classes_of_parts[part], joined, options, use);
    if (names.empty()) continue;
    joined.problems.push_back(
        {normal_path(paths[part]), "unknown_classes",
         fmt::format("does not list {}. In its images they are unknown: neither taught as background nor "
                     "scored. If it shows none of them, set data.unlabelled_classes=absent",
                     list_some(names))});
  }
}

// Numbered points take the names of a part that has as many.
void name_keypoints(Dataset& part, const std::vector<Dataset>& parts, const std::string& path) {
  Skeleton& own = part.skeleton;
  const auto fits = [&](const Dataset& other) { return other.skeleton.size() == own.size(); };
  auto model = std::ranges::find_if(
      parts, [&](const Dataset& other) { return fits(other) && !are_numbers(other.skeleton.names); });
  if (model == parts.end()) model = std::ranges::find_if(parts, fits);
  if (!are_numbers(own.names) || std::ranges::is_permutation(own.names, model->skeleton.names)) return;
  own.names = model->skeleton.names;
  part.problems.push_back(
      {normal_path(path), "unnamed_keypoints",
       fmt::format("its keypoints are taken to be {}, in that order", list_some(own.names))});
}

Skeleton join_skeletons(std::vector<Dataset>& parts, const std::vector<std::string>& paths) {
  for (Dataset& part : parts) {
    if (part.skeleton.flip.empty()) part.skeleton.flip = flip_by_names(part.skeleton.names);
  }
  Skeleton joined;
  std::vector<std::vector<int>> places;
  std::map<std::string, std::string> partners;
  for (size_t part = 0; part < parts.size(); ++part) {
    name_keypoints(parts[part], parts, paths[part]);
    const Skeleton& own = parts[part].skeleton;
    for (size_t point = 0; point < own.flip.size(); ++point) {
      const std::string& partner = own.names[own.flip[point]];
      if (partners.emplace(own.names[point], partner).first->second == partner) continue;
      throw InputError(
          "{}: a flip takes its keypoint '{}' to '{}', unlike in another dataset; give different points "
          "different names",
          paths[part], printable(own.names[point]), printable(partner));
    }
    places.push_back(merge_skeleton(joined, own));
  }
  for (size_t part = 0; part < parts.size(); ++part) move_keypoints(parts[part], places[part], joined.size());
  return joined;
}

}  // namespace

Dataset join_datasets(std::vector<Dataset> parts, const DataOptions& options, const DataUse& use) {
  Dataset joined;
  joined.classes = join_classes(parts, options, use);
  joined.skeleton = join_skeletons(parts, options.paths());
  std::vector<std::string> formats;
  bool has_train = false;
  for (const Dataset& part : parts) {
    if (std::ranges::count(formats, part.format) == 0) formats.push_back(part.format);
    has_train = has_train || std::ranges::count(part.splits, "train", &Split::name) > 0;
  }
  joined.format = join(formats, "+");

  std::map<std::string, std::vector<ImageRecord>> images;
  std::vector<std::vector<ClassInfo>> classes_of_parts;
  for (Dataset& part : parts) {
    classes_of_parts.push_back(part.classes);
    if (part.classes.size() < joined.classes.size()) cover_listed_classes(part);
    reorder_classes(part, joined.classes);
    for (Split& split : part.splits) {
      const bool joins_train = has_train && split.name == "all";
      if (joins_train) leave_out_other_splits(part, split);
      append(images[joins_train ? "train" : split.name], split.images);
    }
    append(joined.problems, part.problems);
    append(joined.text_files, part.text_files);
    joined.unread_masks += part.unread_masks;
    joined.unread_keypoints += part.unread_keypoints;
    for (const auto& [name, field] : part.unused_fields)
      joined.unused_fields[name] = {joined.unused_fields[name].shapes + field.shapes, field.is_harmless};
  }
  for (const char* name : kSplitNames) {
    if (!images[name].empty())
      make_ids_distinct(joined.splits.emplace_back(Split{name, std::move(images[name])}));
  }
  choose_classes(joined, options, use);
  if (options.unlabelled_classes == UnlabelledClasses::kUnknown)
    note_unlisted_classes(joined, classes_of_parts, options, use);
  return joined;
}

}  // namespace frcnn
