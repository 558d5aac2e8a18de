#include "data/join.h"

#include <algorithm>
#include <set>

#include "data/classes.h"
#include "data/formats/draft.h"
#include "data/splits.h"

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

}  // namespace

Dataset join_datasets(std::vector<Dataset> parts) {
  Dataset joined;
  std::vector<std::string> formats;
  bool has_train = false;
  for (const Dataset& part : parts) {
    if (std::ranges::count(formats, part.format) == 0) formats.push_back(part.format);
    has_train = has_train || std::ranges::count(part.splits, "train", &Split::name) > 0;
    for (const ClassInfo& entry : part.classes) {
      if (std::ranges::count(joined.classes, entry.name, &ClassInfo::name) == 0)
        joined.classes.push_back(entry);
    }
  }
  joined.format = join(formats, "+");

  std::map<std::string, std::vector<ImageRecord>> images;
  for (Dataset& part : parts) {
    reorder_classes(part, joined.classes);
    for (Split& split : part.splits) {
      const bool joins_train = has_train && split.name == "all";
      if (joins_train) leave_out_other_splits(part, split);
      append(images[joins_train ? "train" : split.name], split.images);
    }
    append(joined.problems, part.problems);
    append(joined.text_files, part.text_files);
    for (const auto& [name, field] : part.unused_fields)
      joined.unused_fields[name] = {joined.unused_fields[name].shapes + field.shapes, field.is_harmless};
  }
  for (const char* name : kSplitNames) {
    if (!images[name].empty())
      make_ids_distinct(joined.splits.emplace_back(Split{name, std::move(images[name])}));
  }
  return joined;
}

}  // namespace frcnn
