#include "data/classes.h"

#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "data/paths.h"
#include "data/splits.h"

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

void relabel(Federation& federation, const std::vector<int>& new_labels) {
  for (std::vector<int>* labels : {&federation.absent, &federation.incomplete}) {
    for (int& label : *labels) label = new_labels[label];
    std::erase(*labels, -1);
  }
}

void rename_classes(Dataset& dataset, const DataOptions& options) {
  for (const auto& [name, new_name] : options.rename) {
    if (options.needs_every_rename)
      require_class(class_names(dataset.classes), name, "data.rename", join(options.paths(), " with "));
  }
  std::vector<ClassInfo> distinct;
  for (ClassInfo& entry : dataset.classes) {
    if (options.rename.contains(entry.name)) entry.name = composed(trim(options.rename.at(entry.name)));
    if (std::ranges::count(distinct, entry.name, &ClassInfo::name) == 0) distinct.push_back(entry);
  }
  reorder_classes(dataset, distinct);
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
      if (new_labels[label] >= 0) ids[new_labels[label]] = split.class_ids[label];
    }
    split.class_ids = std::move(ids);
    for (ImageRecord& image : split.images) {
      for (Object& object : image.objects) {
        if (new_labels[object.label] < 0) ++dropped[dataset.classes[object.label].name];
        object.label = new_labels[object.label];
      }
      std::erase_if(image.objects, [](const Object& object) { return object.label < 0; });
      if (image.federation) relabel(*image.federation, new_labels);
    }
  }
  dataset.classes = std::move(order);
  return dropped;
}

void choose_classes(Dataset& dataset, const DataOptions& options) {
  if (dataset.classes.empty()) return;
  if (!options.rename.empty()) rename_classes(dataset, options);
  if (options.classes.empty()) return;
  std::vector<ClassInfo> wanted;
  for (const std::string& name : options.classes) {
    require_class(class_names(dataset.classes), name, "data.classes", join(options.paths(), " with "));
    wanted.push_back({.name = name});
  }
  for (const auto& [name, boxes] : reorder_classes(dataset, wanted)) {
    dataset.problems.push_back(
        {normal_path(options.path), "class_left_out",
         fmt::format("'{}' is not in data.classes; its {} boxes are dropped", name, boxes)});
  }
}

void require_class(const std::vector<std::string>& known, const std::string& name, const char* key,
                   const std::string& owner) {
  if (std::ranges::count(known, name) > 0) return;
  throw InputError("{}: {} has no class '{}'; did you mean '{}'?", key, owner, printable(name),
                   printable(nearest_word(name, known)));
}

std::vector<bool> chosen_classes(const std::vector<ClassInfo>& classes,
                                 const std::vector<std::string>& names) {
  for (const std::string& name : names)
    require_class(class_names(classes), name, "test.classes", "the model");
  std::vector<bool> chosen(classes.size());
  for (size_t label = 0; label < classes.size(); ++label)
    chosen[label] = names.empty() || std::ranges::count(names, classes[label].name) > 0;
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
