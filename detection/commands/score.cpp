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
  const auto* const found = std::ranges::find(kMeasures, name, &MeasureWords::name);
  if (found == kMeasures.end())
    throw InputError("--iou is '{}', but must be boxes, masks, keypoints or rotated", name);
  return static_cast<Measure>(found - kMeasures.begin());
}

DataUse use_for(Measure measure) {
  const auto of = [&](Measure own) { return own == measure ? ShapeUse::kNeeded : ShapeUse::kNone; };
  return {
      .masks = of(Measure::kMasks), .keypoints = of(Measure::kKeypoints), .rotated = of(Measure::kRotated)};
}

void require_keypoints(const SplitResults& results, const Skeleton& skeleton, const std::string& file) {
  for (const std::vector<Result>& of_image : results) {
    for (const Result& result : of_image) {
      if (std::ssize(result.shape->keypoints) == skeleton.size()) continue;
      throw InputError("{}: a detection has {} keypoints, but the dataset has {} ({})", file,
                       result.shape->keypoints.size(), skeleton.size(), printable(list_some(skeleton.names)));
    }
  }
}

// Scoring needs no images, so they are looked for only now, and the report does without any that are missing.
Split with_located_images(Split split, const ScoreRequest& request, const DataOptions& options) {
  try {
    const MutedLog said_before(true);
    Dataset dataset = load_dataset(options, Images::kNeeded, use_for(measure_named(request.iou)));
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
  Config config;
  DataOptions& data = config.data;
  data.set_paths(request.data);
  int max_detections = request.max_detections.value_or(measure == Measure::kKeypoints ? kCocoPoseLimit : 100);
  if (max_detections < 1) throw InputError("--max-detections is {}; it must be at least 1", max_detections);
  for (const std::string& change : request.overrides) {
    if (!change.starts_with("data.") && !change.starts_with("model.skeleton.sigmas="))
      throw InputError("'{}': `score` takes one results file, keys under `data`, and model.skeleton.sigmas",
                       change);
  }
  apply_overrides(config, request.overrides);
  require_between("--min-score", request.min_score.value_or(0), 0, 1);
  Outputs outputs;
  outputs.add("--report", request.report_file, OutputKind::kReport);
  outputs.spare(request.results_file);
  outputs.check();

  Dataset dataset = load_dataset(data, Images::kNotNeeded, use_for(measure));
  announce(dataset);
  ResultsFile written = read_results_file(request.results_file, measure);
  outputs.spare(dataset);
  const Split& split = choose_split(dataset, request.split, data);
  const std::vector<ClassInfo> classes = classes_of(dataset, split);
  if (measure != Measure::kBoxes && count_labelled(split, measure) == 0)
    throw InputError("--iou {}: split '{}' has no {}", request.iou, split.name, words_for(measure).shapes);
  SplitResults results = map_results(std::move(written), split, classes);
  if (measure == Measure::kMasks) turn_masks_into_runs(results, split, request.results_file);
  Skeleton& skeleton = dataset.skeleton;
  if (measure == Measure::kKeypoints) require_keypoints(results, skeleton, request.results_file);
  if (!config.model.skeleton.sigmas.empty()) skeleton.sigmas = config.model.skeleton.sigmas;
  skeleton.validate();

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
  Evaluation evaluation = measure == Measure::kBoxes
                              ? evaluate(split, classes, results, settings)
                              : evaluate_by(measure, split, classes, results, settings, skeleton);
  if (request.report_file.empty()) return evaluation;
  const Split shown = with_located_images(split, request, data);
  write_report(request.report_file, {.title = fmt::format("{} on {}", request.results_file, split.name),
                                     .split = shown,
                                     .classes = classes,
                                     .results = results,
                                     .evaluation = evaluation,
                                     .bit_depth = measure_bit_depth(shown),
                                     .limbs = skeleton.limbs});
  return evaluation;
}

}  // namespace frcnn
