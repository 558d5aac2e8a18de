#include "data/dataset/classes.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "data/dataset/coverage.h"
#include "data/dataset/splits.h"
#include "data/files/fold.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

// Fills the blanks of `ids`, and replaces repeats: with the same entry of `wishes` where that is free.
void complete_ids(std::vector<Id>& ids, const std::vector<ClassInfo>& wishes) {
  std::set<std::string> taken{""};
  std::vector<size_t> open;
  ids.resize(wishes.size());
  for (size_t label = 0; label < ids.size(); ++label) {
    if (!taken.insert(ids[label].text).second) open.push_back(label);
  }
  std::erase_if(open, [&](size_t label) {
    ids[label] = wishes[label].id;
    return taken.insert(ids[label].text).second;
  });
  int next = 1;
  for (const size_t label : open) {
    while (!taken.insert(std::to_string(next)).second) ++next;
    ids[label] = {std::to_string(next)};
  }
}

// Gives the classes that match one of `names` its spelling.
void respell(std::vector<ClassInfo>& classes, const std::vector<std::string>& names) {
  const std::vector<int> matches = match_names(class_names(classes), names);
  for (size_t label = 0; label < classes.size(); ++label) {
    if (matches[label] >= 0) classes[label].name = names[matches[label]];
  }
}

void merge_namesakes(Dataset& dataset) {
  std::set<std::string> seen;
  std::vector<ClassInfo> distinct;
  for (const ClassInfo& entry : dataset.classes) {
    if (seen.insert(entry.name).second) distinct.push_back(entry);
  }
  reorder_classes(dataset, distinct);
}

void rename_classes(Dataset& dataset, const DataOptions& options, const DataUse& use) {
  std::vector<std::string> old_names;
  std::vector<std::string> new_names;
  for (const auto& [name, new_name] : options.rename) {
    old_names.push_back(name);
    new_names.push_back(composed(trim(new_name)));
  }
  const std::vector<std::string> names = class_names(dataset.classes);
  if (use.needs_every_rename)
    require_classes(old_names, names, "data.rename", join(options.paths(), " with "));
  const std::vector<int> renamed = match_names(names, old_names);
  // A class that keeps its name joins the renamed ones that match it.
  std::vector<std::string> kept = names;
  for (size_t label = 0; label < names.size(); ++label) {
    if (renamed[label] >= 0) kept[label].clear();
  }
  const std::vector<int> joined = match_names(kept, new_names, use.model_classes);
  for (size_t label = 0; label < names.size(); ++label) {
    const int index = renamed[label] >= 0 ? renamed[label] : joined[label];
    if (index >= 0) dataset.classes[label].name = new_names[index];
  }
  merge_namesakes(dataset);
}

// The classes that the split's file lists, or else that it has boxes of.
std::vector<std::string> names_in(const Split& split, const std::vector<ClassInfo>& classes) {
  std::vector<bool> is_there(classes.size());
  for (size_t label = 0; label < split.class_ids.size(); ++label)
    is_there[label] = !split.class_ids[label].text.empty();
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) is_there[object.label] = true;
  }
  std::vector<std::string> names;
  for (size_t label = 0; label < classes.size(); ++label) {
    if (is_there[label]) names.push_back(classes[label].name);
  }
  return names;
}

}  // namespace

std::vector<std::string> class_names(const std::vector<ClassInfo>& classes) {
  std::vector<std::string> names(classes.size());
  std::ranges::transform(classes, names.begin(), &ClassInfo::name);
  return names;
}

std::map<std::string, size_t> reorder_classes(Dataset& dataset, std::vector<ClassInfo> order) {
  std::map<std::string, int> by_name;
  for (int label = 0; label < std::ssize(order); ++label) by_name.emplace(order[label].name, label);
  std::vector<int> new_labels;
  for (const ClassInfo& known : dataset.classes) {
    const auto found = by_name.find(known.name);
    new_labels.push_back(found == by_name.end() ? -1 : found->second);
    if (found != by_name.end()) order[found->second].id = known.id;
  }
  std::map<std::string, size_t> dropped;
  for (Split& split : dataset.splits) {
    std::vector<Id> ids(split.class_ids.empty() ? 0 : order.size());
    for (size_t label = 0; label < split.class_ids.size(); ++label) {
      if (new_labels[label] >= 0 && !split.class_ids[label].text.empty())
        ids[new_labels[label]] = split.class_ids[label];
    }
    split.class_ids = std::move(ids);
    for (ImageRecord& image : split.images) {
      for (Object& object : image.objects) {
        if (new_labels[object.label] < 0) ++dropped[dataset.classes[object.label].name];
        object.label = new_labels[object.label];
      }
      std::erase_if(image.objects, [](const Object& object) { return object.label < 0; });
    }
  }
  relabel_coverage(dataset, new_labels);
  dataset.classes = std::move(order);
  return dropped;
}

NameMatcher class_matcher(std::vector<std::vector<std::string>> lists, const DataOptions& options,
                          const DataUse& use) {
  // A spelling that is renamed to another word stays apart from one that the model has.
  std::vector<std::string> of_model = use.model_classes;
  std::vector<std::string> renamed;
  for (const auto& [name, new_name] : options.rename) {
    renamed.push_back(name);
    if (match_names({name}, {new_name}).front() < 0) of_model.push_back(name);
  }
  lists.insert(lists.end(), {of_model, renamed, options.classes});
  return NameMatcher(lists);
}

void merge_spellings(Dataset& dataset, const DataOptions& options, const DataUse& use) {
  std::vector<std::vector<std::string>> lists;
  lists.reserve(dataset.splits.size());
  for (const Split& split : dataset.splits) lists.push_back(names_in(split, dataset.classes));
  const NameMatcher matcher = class_matcher(lists, options, use);
  std::map<std::string, std::string> first_spellings;
  std::map<std::string, std::string> changes;
  for (const std::vector<std::string>& names : lists) {
    for (const std::string& name : names) {
      const std::string& first = first_spellings.emplace(matcher.key(name), name).first->second;
      if (first != name) changes[name] = first;
    }
  }
  if (changes.empty()) return;
  for (ClassInfo& entry : dataset.classes) {
    const auto change = changes.find(entry.name);
    if (change == changes.end()) continue;
    dataset.problems.push_back(
        {normal_path(options.path), "merged_classes",
         fmt::format("'{}' is read as '{}' of another split", entry.name, change->second)});
    entry.name = change->second;
  }
  merge_namesakes(dataset);
}

void choose_classes(Dataset& dataset, const DataOptions& options, const DataUse& use) {
  if (options.unlabelled_classes == UnlabelledClasses::kAbsent) forget_coverage(dataset);
  if (dataset.classes.empty()) return;
  if (!options.rename.empty()) rename_classes(dataset, options, use);
  if (options.classes.empty()) return;
  require_classes(options.classes, class_names(dataset.classes), "data.classes",
                  join(options.paths(), " with "));
  respell(dataset.classes, options.classes);
  std::vector<ClassInfo> wanted;
  wanted.reserve(options.classes.size());
  for (const std::string& name : options.classes) wanted.push_back({.name = name});
  for (const auto& [name, boxes] : reorder_classes(dataset, wanted)) {
    dataset.problems.push_back(
        {normal_path(options.path), "class_left_out",
         fmt::format("'{}' is not in data.classes; its {} boxes are dropped", name, boxes)});
  }
}

std::vector<bool> chosen_classes(const std::vector<ClassInfo>& classes,
                                 const std::vector<std::string>& names) {
  std::vector<bool> chosen(classes.size(), names.empty());
  for (const int label : require_classes(names, class_names(classes), "test.classes", "the model"))
    chosen[label] = true;
  return chosen;
}

void settle_class_ids(Dataset& dataset) {
  std::vector<Id> ids(dataset.classes.size());
  std::ranges::transform(dataset.classes, ids.begin(), &ClassInfo::id);
  complete_ids(ids, dataset.classes);
  for (size_t label = 0; label < ids.size(); ++label) dataset.classes[label].id = ids[label];
  for (Split& split : dataset.splits) {
    complete_ids(split.class_ids, dataset.classes);
    if (split.class_ids == ids) split.class_ids.clear();
  }
}

std::vector<ClassInfo> classes_of(const Dataset& dataset, const Split& split) {
  std::vector<ClassInfo> classes = dataset.classes;
  for (size_t label = 0; label < split.class_ids.size(); ++label) classes[label].id = split.class_ids[label];
  return classes;
}

void align_classes(Dataset& dataset, const std::vector<ClassInfo>& model_classes, const std::string& split) {
  const Split& target = select_split(dataset, split);
  const std::vector<std::string> names = class_names(model_classes);
  respell(dataset.classes, names);
  const std::set<std::string> known(names.begin(), names.end());
  std::set<std::string> unknown;
  for (const ImageRecord& image : target.images) {
    for (const Object& object : image.objects) {
      if (!known.contains(dataset.classes[object.label].name))
        unknown.insert(dataset.classes[object.label].name);
    }
  }
  if (!unknown.empty()) {
    throw InputError(
        "the split '{}' has boxes of classes that the model does not know: {}; its nearest to '{}' is "
        "'{}'. Rename them, or leave them out with data.classes",
        target.name, printable(join({unknown.begin(), unknown.end()}, ", ")), printable(*unknown.begin()),
        printable(nearest_word(*unknown.begin(), names)));
  }

  // The target's ids become the dataset's, while every split keeps its own.
  std::vector<Id> own_ids(dataset.classes.size());
  std::ranges::transform(dataset.classes, own_ids.begin(), &ClassInfo::id);
  dataset.classes = classes_of(dataset, target);
  for (Split& each : dataset.splits) {
    if (each.class_ids.empty()) each.class_ids = own_ids;
  }
  std::vector<ClassInfo> order = model_classes;
  std::set<std::string> taken;
  for (const ClassInfo& own : dataset.classes) {
    taken.insert(own.id.text);
    if (!known.contains(own.name)) order.push_back(own);
  }
  for (ClassInfo& entry : order) {
    if (taken.contains(entry.id.text)) entry.id = {};
  }
  reorder_classes(dataset, std::move(order));
  settle_class_ids(dataset);
}

}  // namespace frcnn
