#include "data/formats/support/layout.h"

#include <algorithm>
#include <array>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/formats/readers/csv_columns.h"
#include "data/formats/support/sniff.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

// Of formats that agree, the first is read.
constexpr std::array kPrecedence{DataFormat::kYolo,    DataFormat::kVoc, DataFormat::kCvat, DataFormat::kCoco,
                                 DataFormat::kLabelme, DataFormat::kCsv, DataFormat::kDota};

// The folder of `file`, cut off before the first name such as "labels" or "train".
std::string top_of(const std::string& file, const std::string& folder) {
  std::string top = folder;
  for (const std::string& name : split(relative_to(parent_of(file), folder), '/')) {
    if (name.empty() || is_usual_folder(name)) break;
    top = resolve_path(top, name);
  }
  return top;
}

// DOTA's files often stay beside a conversion, and are then passed over. Roboflow adds a data.yaml without
// labels.
void settle_dota(std::vector<Layout>& layouts, bool has_yolo_rows) {
  const auto is_dota = [](const Layout& layout) { return layout.format == DataFormat::kDota; };
  if (std::ranges::none_of(layouts, is_dota)) return;
  const bool has_others = has_yolo_rows || std::ranges::any_of(layouts, [&](const Layout& layout) {
                            return !is_dota(layout) && layout.format != DataFormat::kYolo;
                          });
  std::erase_if(layouts, [&](const Layout& layout) { return is_dota(layout) == has_others; });
}

std::vector<Layout> find_layouts(const Draft& draft) {
  constexpr int kMostSniffed = 64;  // of one extension in one folder
  std::map<std::pair<DataFormat, std::string>, std::vector<std::string>> found;
  std::map<std::pair<std::string, std::string>, int> sniffed;
  bool has_yolo_rows = false;
  for (const std::string& file : draft.files.under(draft.folder)) {
    if (is_image_name(file)) continue;
    int& count = sniffed[{std::string(parent_of(file)), extension_of(file)}];
    if (count >= kMostSniffed) continue;
    const Sniffed kind = sniff(file);
    count += kind.is_empty ? 0 : 1;
    if (kind.format == DataFormat::kAuto) continue;
    if (draft.options.format != DataFormat::kAuto && draft.options.format != kind.format) continue;
    const bool is_description = kind.format == DataFormat::kYolo && !kind.of_one_image;
    has_yolo_rows |= kind.format == DataFormat::kYolo && kind.of_one_image;
    auto& sources =
        found[{kind.format, is_description ? std::string(parent_of(file)) : top_of(file, draft.folder)}];
    if (!kind.of_one_image) sources.push_back(file);
  }
  std::vector<Layout> layouts;
  for (const DataFormat format : kPrecedence) {
    for (const auto& [key, sources] : found) {
      if (key.first == format) layouts.push_back({format, key.second, sources});
    }
  }
  settle_dota(layouts, has_yolo_rows);
  return layouts;
}

// A description speaks for the label files below it, and for those around it if it lies in a folder of its
// own.
void drop_described_labels(const Draft& draft, std::vector<Layout>& layouts) {
  const std::vector<Layout> all = layouts;
  std::erase_if(layouts, [&](const Layout& labels) {
    return labels.format == DataFormat::kYolo && labels.sources.empty() &&
           std::ranges::any_of(all, [&](const Layout& other) {
             return other.format == DataFormat::kYolo && !other.sources.empty() &&
                    is_under(labels.folder, other.folder);
           });
  });
  if (layouts.size() < 2 || layouts[1].format != DataFormat::kYolo || !layouts[0].sources.empty()) return;
  if (is_under(layouts[1].folder, layouts[0].folder) && !draft.files.has_images_under(layouts[1].folder)) {
    layouts[0].sources = layouts[1].sources;
  }
}

// The first format's datasets, and those of other formats that lie apart with images of their own.
std::vector<Layout> separate_datasets(const Draft& draft, const std::vector<Layout>& layouts) {
  const auto has_images = [&](const Layout& layout) { return draft.files.has_images_under(layout.folder); };
  std::vector<Layout> datasets;
  std::ranges::copy_if(layouts, std::back_inserter(datasets),
                       [&](const Layout& layout) { return layout.format == layouts.front().format; });
  if (std::ranges::any_of(datasets, has_images)) std::erase_if(datasets, std::not_fn(has_images));
  if (draft.use.is_of_a_run) return datasets;
  for (const Layout& layout : layouts) {
    const auto overlaps = [&](const Layout& other) {
      return is_under(layout.folder, other.folder) || is_under(other.folder, layout.folder);
    };
    if (has_images(layout) && std::ranges::none_of(datasets, overlaps)) datasets.push_back(layout);
  }
  return datasets;
}

Layout layout_of_file(const Draft& draft) {
  const Sniffed kind = sniff(draft.path);
  const std::string extension = extension_of(draft.path);
  DataFormat format = draft.options.format == DataFormat::kAuto ? kind.format : draft.options.format;
  if (format == DataFormat::kAuto && extension == "json") format = DataFormat::kCoco;
  if (format == DataFormat::kAuto && (extension == "yaml" || extension == "yml")) format = DataFormat::kYolo;
  if (format == DataFormat::kAuto &&
      (is_table_name(draft.path) || (extension == "txt" && find_columns(peek_text(draft.path)))))
    format = DataFormat::kCsv;
  if (kind.of_one_image || format == DataFormat::kVoc || format == DataFormat::kLabelme ||
      format == DataFormat::kDota) {
    throw InputError("{}: annotates a single image; give the dataset's folder", draft.path);
  }
  if (format == DataFormat::kAuto && is_ndjson_name(draft.path))
    throw InputError("{}: {}", draft.path, kNdjsonAdvice);
  if (format == DataFormat::kAuto) {
    throw InputError(
        "{}: is not a COCO JSON file, a YOLO data.yaml, CVAT XML or a CSV table; give one, or a folder{}",
        draft.path, extension == "zip" ? ", after unpacking this archive" : "");
  }
  return {format, draft.folder, {draft.path}};
}

// Annotation files that the options name decide the format.
DataFormat format_of_given(const Draft& draft) {
  for (const auto& [name, place] : draft.given_splits()) {
    if (extension_of(place) == "json") return DataFormat::kCoco;
    if (extension_of(place) == "xml") return DataFormat::kCvat;
    if (is_table_name(place)) return DataFormat::kCsv;
  }
  return DataFormat::kAuto;
}

// COCO's own download has captions, keypoints and more beside the boxes.
int fitness_of(const std::string& file, const DataUse& use) {
  const std::string name = lower_case(name_of(file));
  if (use.keypoints == ShapeUse::kNeeded && contains(name, "keypoints")) return 3;
  for (const char* task : {"captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_"}) {
    if (name.starts_with(task)) return 0;
  }
  return name.starts_with("instances") ? 2 : 1;
}

std::string only_source_in(const std::string& place, const Layout& layout) {
  if (is_file(place)) return place;
  std::vector<std::string> files = list_files(place, 1);
  std::erase_if(files, [&](const std::string& file) { return sniff(file).format != layout.format; });
  if (files.size() == 1) return files.front();
  throw InputError("{}: holds {} {} files; name the one to use", place, files.size(),
                   format_name(layout.format));
}

}  // namespace

Layout detect_layout(Draft& draft) {
  if (draft.path != draft.folder) return layout_of_file(draft);
  draft.files.add_tree(draft.folder);
  std::vector<Layout> layouts = find_layouts(draft);
  if (const DataFormat given = format_of_given(draft); given != DataFormat::kAuto) {
    std::erase_if(layouts, [&](const Layout& layout) { return layout.format != given; });
    return layouts.size() == 1 ? layouts.front() : Layout{given, draft.folder};
  }
  if (layouts.empty()) {
    const DataFormat format = draft.options.format;
    throw InputError("{}: holds no {} annotations{}", draft.options.path,
                     format == DataFormat::kAuto ? "COCO, Pascal VOC, YOLO, CVAT, labelme, DOTA or CSV"
                                                 : format_name(format),
                     unsupported_contents(draft.files.under(draft.folder)));
  }
  drop_described_labels(draft, layouts);
  const std::vector<Layout> datasets = separate_datasets(draft, layouts);
  const Layout& first = datasets.front();
  if (datasets.size() > 1 && !draft.options.train.empty()) return {first.format, draft.folder};
  if (datasets.size() > 1) {
    std::vector<std::string> folders;
    folders.reserve(datasets.size());
    for (const Layout& dataset : datasets) folders.push_back(dataset.folder);
    throw InputError("{}: holds several datasets ({}); give one of them", draft.options.path,
                     name_some(folders, draft.folder));
  }
  Layout chosen = first;
  std::ranges::copy_if(layouts, std::back_inserter(chosen.rivals),
                       [&](const Layout& other) { return other.format != first.format; });
  std::ranges::copy_if(layouts, std::back_inserter(chosen.bystanders), [&](const Layout& other) {
    return !is_under(first.folder, other.folder) &&
           (!is_under(other.folder, first.folder) || draft.files.has_images_under(other.folder));
  });
  return chosen;
}

std::string split_of_file(const std::string& file, const std::string& folder) {
  std::string found = split_of_path(file, folder);
  for (const std::string& word : words_of(stem_of(file))) {
    if (std::string named = split_named(word); !named.empty()) found = std::move(named);
  }
  return found.empty() ? "all" : found;
}

std::vector<std::pair<std::string, std::string>> split_files(Draft& draft, const Layout& layout) {
  std::map<std::string, std::string> chosen = draft.given_splits();
  for (auto& [name, place] : chosen) place = only_source_in(place, layout);
  const auto is_chosen = [&](const std::string& file) {
    return std::ranges::any_of(chosen, [&](const auto& entry) { return entry.second == file; });
  };
  std::map<std::string, std::vector<std::string>> found;
  for (const std::string& file : layout.sources) {
    if (!is_chosen(file))
      found[file == draft.path ? "all" : split_of_file(file, layout.folder)].push_back(file);
  }
  if (found.contains("train") || chosen.contains("train")) found.erase("all");
  const auto fitness_for_detection = [&](const std::string& file) { return fitness_of(file, draft.use); };
  const bool has_detection_file = std::ranges::any_of(layout.sources, fitness_for_detection);
  for (auto& [name, files] : found) {
    keep_best(files, fitness_for_detection);
    if (chosen.contains(name) || (has_detection_file && fitness_for_detection(files.front()) == 0)) continue;
    if (files.size() > 1) {
      throw InputError("{}: several files could be the split '{}' ({}); give one of them, or set data.{}",
                       layout.folder, name, name_some(files, layout.folder), name == "all" ? "train" : name);
    }
    chosen[name] = files.front();
  }
  for (const std::string& file : layout.sources) {
    if (!is_chosen(file)) draft.note(file, "unused_file", "is not read, since other files give the splits");
  }
  std::vector<std::pair<std::string, std::string>> ordered;
  for (const char* name : kSplitNames) {
    if (chosen.contains(name)) ordered.emplace_back(name, chosen[name]);
  }
  return ordered;
}

std::map<std::string, std::vector<std::string>> group_by_split(const std::vector<std::string>& files,
                                                               const std::string& folder) {
  std::map<std::string, std::vector<std::string>> groups;
  for (const std::string& file : files) {
    const std::string name = is_under(file, folder) ? split_of_path(file, folder) : "";
    groups[name.empty() ? "all" : name].push_back(file);
  }
  return groups;
}

std::map<std::string, std::string> split_lists(const std::string& folder) {
  std::map<std::string, std::string> lists;
  for (const std::string& file : list_files(folder, 0)) {
    if (extension_of(file) != "txt" || sniff(file).of_one_image) continue;
    const std::string stem = lower_case(stem_of(file));
    const std::string name = stem == "trainval" ? stem : split_named(stem);
    // VOC also has lists such as label_train.txt, one for each class.
    if (!name.empty() && words_of(stem).size() == 1) lists.emplace(name, file);
  }
  return lists;
}

}  // namespace frcnn
