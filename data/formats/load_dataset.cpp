#include "data/formats/load_dataset.h"

#include <algorithm>
#include <map>
#include <set>

#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/dataset/join.h"
#include "data/dataset/keypoints.h"
#include "data/dataset/related_images.h"
#include "data/dataset/splits.h"
#include "data/files/paths.h"
#include "data/formats/finish.h"
#include "data/formats/readers/readers.h"
#include "data/formats/rival_formats.h"

namespace frcnn {

namespace {

Dataset read_layout(Draft& draft, const Layout& layout) {
  if (layout.format == DataFormat::kCoco) read_coco(draft, layout);
  if (layout.format == DataFormat::kVoc) read_voc(draft, layout);
  if (layout.format == DataFormat::kYolo) read_yolo(draft, layout);
  if (layout.format == DataFormat::kCvat) read_cvat(draft, layout);
  if (layout.format == DataFormat::kLabelme) read_labelme(draft, layout);
  if (layout.format == DataFormat::kCsv) read_csv(draft, layout);
  if (layout.format == DataFormat::kDota) read_dota(draft, layout);
  if (draft.images == Images::kNeeded || !needs_image_sizes(draft)) return finish(draft, layout.format);
  Draft with_images(draft.options, Images::kNeeded, draft.use);
  if (draft.path == draft.folder) with_images.files.add_tree(draft.folder);
  return read_layout(with_images, layout);
}

// No order of formats can say which of two different sets of labels is meant.
void require_agreement(Dataset& dataset, const Layout& layout, const Draft& draft) {
  std::set<std::string> agreeing;
  DataUse use = draft.use;
  use.needs_every_rename = false;
  for (const Layout& rival : layout.rivals) {
    DataOptions options = draft.options;
    if (rival.format != DataFormat::kYolo) options.classes.clear();
    const char* name = format_name(rival.format);
    Dataset other;
    try {
      Draft second(options, Images::kNotNeeded, use);
      second.files.add_tree(second.folder);
      other = read_layout(second, rival);
      if (other.splits.empty()) refuse_invalid_annotations(other);
    } catch (const InputError& error) {
      dataset.problems.push_back(
          {rival.folder, "unused_file",
           fmt::format("its {} annotations cannot be read, and are not used: {}", name, error.what())});
      continue;
    }
    if (const std::string difference = disagreement(dataset, other, draft); !difference.empty()) {
      throw InputError(
          "{}: its {} and {} annotations disagree: {}\nChoose with data.format={} or data.format={}.",
          draft.options.path, dataset.format, name, difference, dataset.format, name);
    }
    agreeing.insert(name);
  }
  for (const std::string& name : agreeing)
    log_info("reading the {} annotations; data.format={} reads the others", dataset.format, name);
}

// Whether `other` annotates images of its own, wherever they lie, and is not just a conversion of `dataset`.
bool is_a_second_dataset(const Layout& other, const Dataset& dataset, const Layout& layout) {
  // By name and length, since a conversion may point to where the same images lay before they were copied.
  const auto mark_of = [](const ImageRecord& image) {
    std::error_code missing;
    return std::pair(std::string(name_of(image.path)), fs::file_size(image.path, missing));
  };
  std::set<std::pair<std::string, uintmax_t>> known;
  for (const Split& split : dataset.splits)
    std::ranges::transform(split.images, std::inserter(known, known.end()), mark_of);
  const auto is_its_own = [&](const ImageRecord& image) {
    return is_file(image.path) && !is_under(image.path, layout.folder) && !known.contains(mark_of(image));
  };
  // Within the dataset's own folder lie conversions with resized copies too.
  const auto has_a_new_name = [&](const ImageRecord& image) {
    const auto next = known.lower_bound({std::string(name_of(image.path)), 0});
    return is_file(image.path) && (next == known.end() || next->first != name_of(image.path));
  };
  const DataOptions options{.path = other.folder, .format = other.format};
  const DataUse use;
  try {
    Draft draft(options, Images::kNeeded, use);
    const Dataset second = read_layout(draft, detect_layout(draft));
    if (is_under(other.folder, layout.folder)) {
      return !second.splits.empty() && std::ranges::all_of(second.splits, [&](const Split& split) {
        return std::ranges::all_of(split.images, has_a_new_name);
      });
    }
    return std::ranges::any_of(
        second.splits, [&](const Split& split) { return std::ranges::any_of(split.images, is_its_own); });
  } catch (const InputError&) {
    return false;
  }
}

void account_for_bystanders(Dataset& dataset, const Layout& layout, const Draft& draft) {
  for (const Layout& other : layout.bystanders) {
    const bool is_chosen = draft.use.is_of_a_run || !draft.options.train.empty();
    if (!is_chosen && is_a_second_dataset(other, dataset, layout)) {
      throw InputError("{}: holds several datasets ({}); give one of them", draft.options.path,
                       name_some({layout.folder, other.folder}, draft.folder));
    }
    if (other.format != layout.format) continue;  // The log has named the other format.
    dataset.problems.push_back({other.folder, "unused_file",
                                fmt::format("its annotations are not read; those in {} are",
                                            name_some({layout.folder}, draft.folder))});
  }
}

Dataset inspect_several(const DataOptions& options, Images images, const DataUse& use, OtherFormats others) {
  std::vector<Dataset> parts;
  std::set<fs::path> places;
  for (const std::string& path : options.paths()) {
    DataOptions own = options;
    own.set_paths({path});
    own.classes.clear();
    own.rename.clear();
    parts.push_back(inspect_dataset(own, images, use, others));
    if (!places.insert(fs::canonical(path)).second) throw InputError("{}: is given twice as a dataset", path);
  }
  Dataset joined = join_datasets(std::move(parts), options, use);
  settle_class_ids(joined);
  if (images != Images::kNotNeeded) note_overlaps(joined, join(options.paths(), " with "), options);
  return joined;
}

}  // namespace

Dataset inspect_dataset(const DataOptions& options, Images images, const DataUse& use, OtherFormats others) {
  if (!options.more_paths.empty()) return inspect_several(options, images, use, others);
  Draft draft(options, images, use);
  const Layout layout = detect_layout(draft);
  Dataset dataset = read_layout(draft, layout);
  account_for_bystanders(dataset, layout, draft);
  const bool is_whole = std::ranges::count(dataset.problems, kInvalidAnnotation, &Problem::kind) == 0;
  if (is_whole && others == OtherFormats::kCompared) require_agreement(dataset, layout, draft);
  if (dataset.splits.empty()) {
    refuse_invalid_annotations(dataset);
    const std::string first = dataset.problems.empty()
                                  ? ""
                                  : fmt::format("\n{}: {}", dataset.problems.front().file,
                                                printable(dataset.problems.front().message));
    throw InputError("{}: its {} annotations list no images{}", options.path, dataset.format, first);
  }
  return dataset;
}

void refuse_invalid_annotations(const Dataset& dataset) {
  const auto first = std::ranges::find(dataset.problems, kInvalidAnnotation, &Problem::kind);
  if (first == dataset.problems.end()) return;
  const auto others = std::ranges::count(dataset.problems, kInvalidAnnotation, &Problem::kind) - 1;
  throw InputError("{}: {}{}", printable(first->file), printable(first->message),
                   others > 0 ? fmt::format("\n`frcnn check` lists {} more such files", others) : "");
}

Dataset load_dataset(const DataOptions& options, Images images, const DataUse& use, OtherFormats others) {
  Dataset dataset = inspect_dataset(options, images, use, others);
  refuse_invalid_annotations(dataset);
  if (!use.model_keypoints.empty()) order_keypoints(dataset, use.model_keypoints);
  return dataset;
}

void announce(const Dataset& dataset) {
  log_info("data: {} format, {} classes ({})", dataset.format, dataset.classes.size(),
           printable(list_some(class_names(dataset.classes))));
  for (const Split& split : dataset.splits) {
    size_t boxes = 0;
    for (const ImageRecord& image : split.images) boxes += image.objects.size();
    std::string shapes;
    for (const auto& [count, what] : {std::pair{count_masks(split), "masks"},
                                      {count_poses(split), "with keypoints"},
                                      {count_rotated_boxes(split), "rotated"}}) {
      if (count > 0) shapes += fmt::format(", {} {}", count, what);
    }
    log_info("  {}: {} images, {} boxes{}", split.name, split.images.size(), boxes, shapes);
  }
  std::map<std::string, size_t> counts;
  for (const Problem& problem : dataset.problems) ++counts[problem.kind];
  for (const auto& [kind, count] : counts) {
    const Problem& first = *std::ranges::find(dataset.problems, kind, &Problem::kind);
    log_warning("{} ({}): {}: {}", kind, count, printable(first.file), printable(first.message));
  }
  if (dataset.problems.size() > counts.size()) log_info("  `frcnn check` lists every problem");
  std::vector<std::string> unknown;
  for (const auto& [name, field] : dataset.unused_fields) {
    if (!field.is_harmless) unknown.push_back(name);
  }
  if (!unknown.empty()) log_info("  fields of unknown meaning, which are not used: {}", list_some(unknown));
}

}  // namespace frcnn
