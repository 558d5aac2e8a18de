#include "data/load_dataset.h"

#include <algorithm>
#include <map>

#include "common/log.h"
#include "common/text.h"
#include "data/classes.h"
#include "data/formats/readers.h"

namespace frcnn {

Dataset inspect_dataset(const DataOptions& options, Images images) {
  Draft draft(options, images);
  const Layout layout = detect_layout(draft);
  if (layout.format == DataFormat::kCoco) read_coco(draft, layout);
  if (layout.format == DataFormat::kVoc) read_voc(draft, layout);
  if (layout.format == DataFormat::kYolo) read_yolo(draft, layout);
  if (layout.format == DataFormat::kCvat) read_cvat(draft, layout);
  Dataset dataset = finish(draft, layout.format);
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

Dataset load_dataset(const DataOptions& options, Images images) {
  Dataset dataset = inspect_dataset(options, images);
  refuse_invalid_annotations(dataset);
  return dataset;
}

void announce(const Dataset& dataset) {
  constexpr size_t kMostClassesNamed = 12;
  std::vector<std::string> names = class_names(dataset.classes);
  if (names.size() > kMostClassesNamed) {
    names.resize(kMostClassesNamed);
    names.emplace_back("...");
  }
  log_info("data: {} format, {} classes ({})", dataset.format, dataset.classes.size(),
           printable(join(names, ", ")));
  for (const Split& split : dataset.splits) {
    size_t boxes = 0;
    for (const ImageRecord& image : split.images) boxes += image.objects.size();
    log_info("  {}: {} images, {} boxes", split.name, split.images.size(), boxes);
  }
  std::map<std::string, size_t> counts;
  for (const Problem& problem : dataset.problems) ++counts[problem.kind];
  for (const auto& [kind, count] : counts) {
    const Problem& first = *std::ranges::find(dataset.problems, kind, &Problem::kind);
    log_warning("{} ({}): {}: {}", kind, count, printable(first.file), printable(first.message));
  }
  if (dataset.problems.size() > counts.size()) log_info("  `frcnn check` lists every problem");
}

}  // namespace frcnn
