#include "detection/commands/score.h"

#include <algorithm>

#include "common/error.h"
#include "common/log.h"
#include "data/check/density.h"
#include "data/dataset/classes.h"
#include "data/dataset/splits.h"
#include "data/formats/load_dataset.h"
#include "detection/config/config.h"
#include "detection/eval/results_file.h"

namespace frcnn {

Evaluation score_results(const ScoreRequest& request) {
  if (request.data.empty()) throw InputError("--data is required; see `frcnn score --help`");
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

  Dataset dataset = load_dataset(data, Images::kNotNeeded);
  announce(dataset);
  ResultsFile written = read_results_file(request.results_file);
  if (request.split == "val" && std::ranges::count(dataset.splits, request.split, &Split::name) == 0)
    ensure_train_and_val(dataset, data);
  const Split& split = select_split(dataset, request.split);
  const std::vector<ClassInfo> classes = classes_of(dataset, split);
  const SplitResults results = map_results(std::move(written), split, classes);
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
  return evaluate_results(split, classes, results, max_detections);
}

}  // namespace frcnn
