#include "detection/commands/eval.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "common/url.h"
#include "data/dataset/classes.h"
#include "data/dataset/coverage.h"
#include "data/dataset/splits.h"
#include "data/formats/load_dataset.h"
#include "detection/commands/inference_request.h"
#include "detection/config/limits.h"
#include "detection/device/device.h"
#include "detection/dist/ranks.h"
#include "detection/infer/detect_split.h"
#include "detection/io/model_source.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

// Points the data options that a model was trained with at `paths`, if there are any. Where those are other
// data, it clears the options that described the old layout.
DataUse point_at_data(DataOptions& options, const std::vector<std::string>& paths) {
  std::error_code ignored;
  const auto is_same = [&](const std::string& a, const std::string& b) {
    return fs::equivalent(a, b, ignored);
  };
  const bool is_own = paths.empty() || std::ranges::equal(options.paths(), paths, is_same);
  if (!paths.empty()) options.set_paths(paths);
  if (is_own) return {.is_of_a_run = true};
  options.format = DataFormat::kAuto;
  for (std::string* part : {&options.train, &options.val, &options.test, &options.images}) {
    if (fs::path(*part).is_absolute() || !fs::exists(fs::path(options.path) / *part, ignored)) part->clear();
  }
  return {.needs_every_rename = false};
}

// The dataset of the model's config, with the model's labels, and with `split` (by default `val`, or the only
// one) as its one split. If training held `val` out of this very data, the same part is held out again.
Dataset load_evaluation_data(const Model& model, DataUse use, const std::string& split) {
  DataOptions options = model.config.data;
  use.model_classes = class_names(model.classes);
  use = model.config.model.data_use(std::move(use));
  if (options.path.empty()) throw InputError("the model names no dataset; give --data PATH");
  Dataset dataset = load_dataset(options, Images::kNeeded, use);
  announce(dataset);
  const bool was_divided =
      !options.holdout_of.empty() && std::ranges::any_of(dataset.splits, [&](const Split& candidate) {
        return fingerprint(candidate) == options.holdout_of;
      });
  if (was_divided && split != "all") ensure_train_and_val(dataset, options);

  const std::string name = select_split(dataset, split).name;
  if (!options.holdout_of.empty() && name == "all") {
    log_warning("evaluating all of the images, {} those that the model was trained on",
                was_divided ? "including" : "which may include");
  }
  const std::vector<int> listed = match_names(use.model_classes, class_names(dataset.classes));
  if (options.unlabelled_classes == UnlabelledClasses::kUnknown && std::ranges::count(listed, -1) > 0)
    cover_listed_classes(dataset);
  align_classes(dataset, model.classes, name);
  std::erase_if(dataset.splits, [&](const Split& other) { return other.name != name; });
  return dataset;
}

}  // namespace

EvalJob::EvalJob(EvalRequest request) : request_(std::move(request)) {
  outputs_.add("--save-results", request_.results_file, OutputKind::kResults);
  outputs_.add("--report", request_.report_file, OutputKind::kReport);
  const ModelSource source = ModelSource::find(request_.model, "MODEL");
  outputs_.spare(source.file);
  model_ = source.read();
  data_use_ = point_at_data(model_.config.data, request_.data);
  apply_overrides(model_.config, request_.overrides);
}

std::optional<Evaluation> EvalJob::run(const DeviceContext& device, World& world,
                                       const std::stop_token& stop) const {
  const MutedLog muted(!world.leads());
  check_min_score(request_.min_score, config());
  if (world.leads()) outputs_.check();
  std::optional<Evaluation> evaluation;
  explain_lack_of_memory(kInferenceRemedy, [&] {
    const Detector detector(model_, device);
    const Dataset dataset = load_evaluation_data(model_, data_use_, request_.split);
    outputs_.spare(dataset);
    const Split& split = dataset.splits.front();
    if (world.size() > 1) {
      require_agreement(world,
                        {{"the dataset's fingerprint", fingerprint(split)}, weights_fact(model_.weights)});
      require_agreement(world, config_facts(config()));
    }
    const std::string low_limits = describe_low_limits(config(), measure_density({&split}, config().input));
    if (!low_limits.empty()) log_warning("{}", low_limits);
    log_info("evaluating on the {} images of {}", split.images.size(), split.name);
    for (const Measure measure : measures_of(config().model.shapes())) {
      if (count_labelled(split, measure) == 0)
        log_warning("{} has no {}, so those are not scored", split.name, words_for(measure).shapes);
    }
    if (!request_.min_score)
      log_info("for the errors and counts that `predict` gives, add --min-score {:.3f}", model_.min_score);
    const std::optional<SplitDetections> detections = detect_split(world, detector, split, stop);
    if (detections && world.leads()) evaluation = report(dataset, *detections);
  });
  return evaluation;
}

Evaluation EvalJob::report(const Dataset& dataset, const SplitDetections& detections) const {
  const Split& split = dataset.splits.front();
  const SplitResults results = to_results(split, dataset.classes, detections);
  Evaluation evaluation =
      evaluate_heads(split, dataset.classes, results, {detection_limit(config(), split), request_.min_score},
                     config().model.shapes());
  if (!request_.results_file.empty())
    write_results(request_.results_file, split, classes_of(dataset, split), results,
                  dataset.keypoints_of_files);
  if (!request_.report_file.empty()) {
    write_report(request_.report_file,
                 {.title = fmt::format("{} on {}", without_credentials(request_.model), split.name),
                  .split = split,
                  .classes = dataset.classes,
                  .results = results,
                  .evaluation = evaluation,
                  .bit_depth = config().input.bit_depth,
                  .limbs = config().model.shapes().skeleton.limbs});
  }
  return evaluation;
}

}  // namespace frcnn
