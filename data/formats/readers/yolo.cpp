#include <algorithm>
#include <set>
#include <utility>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/dataset/keypoints.h"
#include "data/files/fold.h"
#include "data/formats/readers/readers.h"
#include "data/formats/readers/yolo_description.h"
#include "data/formats/readers/yolo_labels.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/sniff.h"
#include "data/formats/syntax/text_file.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

bool is_label_file(std::string_view file) { return extension_of(file) == "txt" && !is_names_file(file); }

// Where a description's entry for a split really is; empty if nowhere.
std::string find_place(Draft& draft, const YoloDescription& description, const std::string& written) {
  const std::string folder(parent_of(description.file));
  for (const std::string& base : {resolve_path(folder, description.base), folder}) {
    std::string place = resolve_path(base, written);
    if (is_folder(place) || is_file(place)) return place;
  }
  std::string stale = fold(written);
  while (stale.ends_with('/')) stale.pop_back();
  const bool is_list = extension_of(stale) == "txt";
  std::vector<std::string> fits = is_list ? draft.files.files_like(stale) : draft.files.folders_like(stale);
  // "valid/images" must not become "train/images" for want of a better fit.
  const std::string split = split_of_folder(fmt::format("{}/{}", name_of(parent_of(stale)), name_of(stale)));
  std::erase_if(fits, [&](const std::string& fit) {
    return !is_list && !split.empty() && shared_tail(fit, stale) < 2 &&
           split_of_folder(relative_to(fit, folder)) != split;
  });
  if (fits.size() > 1) {
    throw InputError("{}: '{}' does not exist, and could be {}", description.file, written,
                     name_some(fits, folder));
  }
  if (fits.empty()) {
    draft.note(description.file, "missing_split", "'{}' does not exist; left out", written);
    return {};
  }
  draft.note(description.file, "resolved_path", "'{}' was found as {}", written, name_some(fits, folder));
  return fits.front();
}

void add_files(std::vector<DraftImage>& images, const std::vector<std::string>& files) {
  for (const std::string& file : files) {
    if (!is_image_name(file)) continue;
    images.push_back(
        {.record = {.path = file}, .source = file, .written = file, .location = Location::kAsWritten});
  }
}

// `place` is a folder of images or a list of them.
void add_place(Draft& draft, const std::string& split, const std::string& place) {
  std::vector<DraftImage>& images = draft.splits[split].images;
  if (is_folder(place)) {
    draft.files.add_tree(place);
    return add_files(images, draft.files.under(place));
  }
  std::vector<DraftImage> listed;
  std::set<std::string> seen;
  for (std::string& line : draft.texts.read_list(place)) {
    if (seen.insert(line).second) {
      listed.push_back({.source = place, .written = std::move(line)});
    } else {
      draft.note(place, "repeated_image", "'{}' is listed again; read once", excerpt(line));
    }
  }
  locate_images(draft, listed, place, split);
  std::ranges::move(listed, std::back_inserter(images));
}

// Without a word on splits, the images are those among the labels, split by the names of their folders.
void add_images_by_folder(Draft& draft, const Layout& layout) {
  index_images(draft, draft.folder);
  const std::string& top = draft.files.has_images_under(layout.folder) ? layout.folder : draft.folder;
  std::vector<std::string> files = draft.files.under(top);
  if (!draft.options.images.empty())
    files = draft.files.under(resolve_path(draft.folder, draft.options.images));
  if (std::ranges::none_of(files, is_image_name)) files = draft.files.under("");
  std::erase_if(files, std::not_fn(is_image_name));
  std::set<std::string> labelled;
  for (const std::string& file : files) {
    if (labelled.contains(std::string(parent_of(file)))) continue;
    if (!partners_of(draft, file, is_image_name, is_label_file).empty()) labelled.emplace(parent_of(file));
  }
  std::erase_if(files, [&](const std::string& file) {
    const std::string folder(parent_of(file));
    if (labelled.contains(folder)) return false;
    if (is_under(file, top)) draft.note(file, "unused_file", "no image of its folder has a label file");
    return true;
  });
  for (const auto& [split, group] : group_by_split(files, top)) add_files(draft.splits[split].images, group);
}

void add_images(Draft& draft, const Layout& layout, const YoloDescription& description) {
  const std::map<std::string, std::string> given = draft.given_splits();
  std::map<std::string, std::string> lists = split_lists(layout.folder);
  lists.erase("trainval");
  if (!description.places.empty()) {
    for (const auto& [split, entries] : description.places) {
      if (given.contains(split)) continue;
      for (const std::string& written : entries) {
        if (const std::string place = find_place(draft, description, written); !place.empty())
          add_place(draft, split, place);
      }
    }
  } else if (!lists.empty()) {
    for (const auto& [split, list] : lists) add_place(draft, split, list);
  } else {
    add_images_by_folder(draft, layout);
  }
  if (given.contains("train")) draft.splits.erase("all");
  for (const auto& [split, place] : given) {
    draft.splits.erase(split);
    add_place(draft, split, place);
  }
}

void require_an_image(Draft& draft, const std::string& origin) {
  std::string example;
  for (const DraftImage* image : draft.all_images()) {
    if (image->location != Location::kUnknown) return;
    example = fmt::format(" ('{}' {}{})", excerpt(image->written),
                          image->rivals.empty() ? "is missing" : "could be ", image->rivals);
  }
  const std::vector<std::string> files = draft.files.under(draft.folder);
  const auto image = std::ranges::find_if(files, is_image_name);
  const auto labels = std::ranges::find_if(
      files, [](const std::string& file) { return is_label_file(file) && sniff(file).of_one_image; });
  if (example.empty() && labels != files.end() && image != files.end())
    example = fmt::format(" for label files such as {}", name_of(*labels));
  if (image != files.end())
    example += fmt::format(", while the folder has images such as {}", relative_to(*image, draft.folder));
  throw InputError(
      "{}: no images were found{}, and YOLO's boxes are shares of an image's size; add them, or set "
      "data.images or data.train",
      origin, example);
}

std::string usual_label_folder(const std::string& image) {
  return std::string(parent_of(with_labels_for_images(image)));
}

// Empty if it has none.
std::string find_label_file(Draft& draft, const DraftImage& image) {
  const std::string& path = image.record.path;
  std::string file = fmt::format("{}/{}.txt", usual_label_folder(path), stem_of(path));
  if (!is_file(file)) {
    draft.files.add_folder(std::string(parent_of(path)));
    const std::vector<std::string> fits = partners_of(draft, path, is_image_name, is_label_file);
    if (fits.empty() && image.location != Location::kUnknown) {
      draft.note(path, kNoLabelFile, "has no label file; it counts as an image without objects");
    }
    if (fits.size() > 1)
      draft.note(path, kInvalidAnnotation, "its labels could be {}", name_some(fits, draft.folder));
    if (fits.size() != 1) return {};
    file = fits.front();
    if (stem_of(file) != stem_of(path))
      draft.note(path, "resolved_path", "its labels were found as {}", name_of(file));
  }
  return file;
}

// Returns the files that it read.
std::vector<std::string> read_all_labels(Draft& draft, YoloRows rows) {
  std::vector<DraftImage*> images;
  std::vector<std::string> files;
  for (DraftImage* image : draft.all_images()) {
    if (std::string file = find_label_file(draft, *image); !file.empty()) {
      images.push_back(image);
      files.push_back(std::move(file));
    }
  }
  if (rows.tail == RowTail::kNone) rows.tail = common_tail(files, draft.options.encoding);
  for (size_t index = 0; index < files.size(); ++index) {
    DraftImage& image = *images[index];
    DraftImage labels{.source = files[index]};
    draft.try_file(labels.source, [&] { read_yolo_labels(draft, labels, rows); });
    image.record.objects = std::move(labels.record.objects);
    if (image.source == image.record.path) image.source = labels.source;
  }
  if (!files.empty() &&
      std::ranges::all_of(files, [](const std::string& file) { return sniff(file).is_empty; })) {
    draft.note(draft.path, kEmptyLabels, "all {} label files are empty", files.size());
  }
  return files;
}

void note_unused_labels(Draft& draft, const std::set<std::string>& used) {
  const auto bare = std::ranges::find(draft.problems, kNoLabelFile, &Problem::kind);
  const std::string other_side =
      bare == draft.problems.end() ? "" : fmt::format(", while {} has no label file", name_of(bare->file));
  std::set<std::string> folders;
  for (const std::string& file : used) folders.emplace(parent_of(file));
  for (const DraftImage* image : draft.all_images()) folders.insert(usual_label_folder(image->record.path));
  for (const std::string& folder : folders) {
    for (const std::string& file : list_files(folder, 0)) {
      if (!is_label_file(file) || used.contains(file) || !sniff(file).of_one_image) continue;
      if (partners_of(draft, file, is_label_file, is_image_name).empty()) {
        draft.note(file, "labels_without_image", "its image is missing{}; its boxes are dropped", other_side);
      } else {
        draft.note(file, "unused_file", "its image is in no split");
      }
    }
  }
}

// With no names, the labels are the files' indices.
void name_classes_by_index(Draft& draft, const Layout& layout) {
  int count = 0;
  for (const DraftImage* image : draft.all_images()) {
    for (const Object& object : image->record.objects) count = std::max(count, object.label + 1);
  }
  for (int index = 0; index < count; ++index) draft.label_of(std::to_string(index), layout.folder);
  draft.note(layout.folder, "unnamed_classes", "has no class names; add a classes.txt, or set data.classes");
}

// A class that kpt_names leaves out has the points of the first that it lists.
void add_skeletons(Draft& draft, YoloRows& rows) {
  const YoloKeypoints& keypoints = rows.keypoints;
  if (keypoints.count == 0) return;
  for (const auto& [index, names] : keypoints.names)
    rows.places[index] = merge_skeleton(draft.skeleton, keypoints.skeleton_of(index));
  rows.places.try_emplace(-1, rows.places.empty() ? merge_skeleton(draft.skeleton, keypoints.skeleton_of(-1))
                                                  : rows.places.begin()->second);
}

}  // namespace

void read_yolo(Draft& draft, const Layout& layout) {
  draft.images = Images::kNeeded;  // Only an image's size turns its boxes into pixels.
  const YoloDescription description = read_yolo_description(draft, layout);
  YoloRows rows{.tail = description.has_keypoints ? RowTail::kKeypoints : RowTail::kNone,
                .is_described = !description.file.empty(),
                .keypoints = description.keypoints};
  add_skeletons(draft, rows);
  for (const std::string& name : description.names.empty() ? draft.options.classes : description.names) {
    const size_t known = draft.classes.size();
    rows.labels.push_back(draft.label_of(name, description.names_file));
    if (draft.classes.size() > known) continue;
    draft.note(description.names_file, "merged_classes", "two classes are called '{}'; read as one", name);
  }
  if (!description.indices.empty()) {
    const std::vector<int> by_name =
        std::exchange(rows.labels, std::vector(std::ranges::max(description.indices) + 1, -1));
    for (size_t name = 0; name < by_name.size(); ++name)
      rows.labels[description.indices[name]] = by_name[name];
  }
  if (!draft.options.images.empty()) index_images(draft, draft.folder);
  add_images(draft, layout, description);
  require_an_image(draft, description.file.empty() ? layout.folder : description.file);

  const std::vector<std::string> used = read_all_labels(draft, rows);
  note_unused_labels(draft, {used.begin(), used.end()});
  if (rows.labels.empty()) name_classes_by_index(draft, layout);
}

}  // namespace frcnn
