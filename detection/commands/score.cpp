#include "detection/commands/score.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "common/require.h"
#include "data/check/density.h"
#include "data/dataset/classes.h"
#include "data/dataset/splits.h"
#include "data/formats/load_dataset.h"
#include "data/images/images.h"
#include "detection/config/config.h"
#include "detection/eval/mask_overlap.h"
#include "detection/eval/results_file.h"
#include "detection/io/outputs.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

const Split& choose_split(Dataset& dataset, const std::string& name, const DataOptions& options) {
  if (name == "val" && std::ranges::count(dataset.splits, name, &Split::name) == 0)
    ensure_train_and_val(dataset, options);
  return select_split(dataset, name);
}

Measure measure_named(const std::string& name) {
  const auto* const found = std::ranges::find(kMeasureNames, name);
  if (found == kMeasureNames.end()) throw InputError("--iou is '{}', but must be boxes or masks", name);
  return static_cast<Measure>(found - kMeasureNames.begin());
}

// Scoring needs no images, so they are looked for only now, and the report does without any that are missing.
Split with_located_images(Split split, const ScoreRequest& request, const DataOptions& options) {
  try {
    const MutedLog said_before(true);
    Dataset dataset = load_dataset(options, Images::kNeeded);
    std::map<std::string, const ImageRecord*> by_id;
    for (const ImageRecord& image : choose_split(dataset, request.split, options).images)
      by_id[image.id.text] = &image;
    for (ImageRecord& image : split.images) {
      const auto located = by_id.find(image.id.text);
      if (located == by_id.end()) continue;
      image.path = located->second->path;
      image.size = located->second->size;
    }
  } catch (const InputError& error) {
    log_warning("the report lacks its pictures: {}", error.what());
  }
  return split;
}

}  // namespace

Evaluation score_results(const ScoreRequest& request) {
  if (request.data.empty()) throw InputError("--data is required; see `frcnn score --help`");
  const Measure measure = measure_named(request.iou);
  const bool of_masks = measure == Measure::kMasks;
  Config config;
  DataOptions& data = config.data;
  data.set_paths(request.data);
  int max_detections = request.max_detections.value_or(100);
  if (max_detections < 1) throw InputError("--max-detections is {}; it must be at least 1", max_detections);
  for (const std::string& change : request.overrides) {
    if (!change.starts_with("data."))
      throw InputError("'{}': `score` takes one results file, and keys under `data`", change);
  }
  apply_overrides(config, request.overrides);
  require_between("--min-score", request.min_score.value_or(0), 0, 1);
  Outputs outputs;
  outputs.add("--report", request.report_file, OutputKind::kReport);
  outputs.spare(request.results_file);
  outputs.check();

  Dataset dataset =
      load_dataset(data, Images::kNotNeeded, {.masks = of_masks ? MaskUse::kNeeded : MaskUse::kNone});
  announce(dataset);
  ResultsFile written = read_results_file(request.results_file, measure);
  outputs.spare(dataset);
  const Split& split = choose_split(dataset, request.split, data);
  const std::vector<ClassInfo> classes = classes_of(dataset, split);
  if (of_masks && count_masks(split) == 0)
    throw InputError("--iou masks: split '{}' has no masks", split.name);
  SplitResults results = map_results(std::move(written), split, classes);
  if (of_masks) turn_masks_into_runs(results, split, request.results_file);
  const auto bare = static_cast<size_t>(std::ranges::count_if(results, std::ranges::empty));
  if (2 * bare > results.size()) {
    log_warning("{}: has no detection in {} of the {} images of split '{}', and all of them count",
                request.results_file, bare, results.size(), split.name);
  }
  const int most = measure_density({&split}, {}).most;
  if (most > max_detections && request.max_detections) {
    log_warning("an image has {} objects, so --max-detections {} may cap recall", most, max_detections);
  } else if (most > max_detections) {
    log_info("an image has {} objects, so every detection counts; --max-detections {} is COCO's limit", most,
             max_detections);
    for (const std::vector<Result>& found : results)
      max_detections = std::max({max_detections, most, static_cast<int>(found.size())});
  }
  const EvaluationSettings settings{max_detections, request.min_score};
  Evaluation evaluation = of_masks ? evaluate_masks(split, classes, results, settings)
                                   : evaluate(split, classes, results, settings);
  if (request.report_file.empty()) return evaluation;
  const Split shown = with_located_images(split, request, data);
  write_report(request.report_file, {.title = fmt::format("{} on {}", request.results_file, split.name),
                                     .split = shown,
                                     .classes = classes,
                                     .results = results,
                                     .evaluation = evaluation,
                                     .bit_depth = measure_bit_depth(shown)});
  return evaluation;
}

}  // namespace frcnn
