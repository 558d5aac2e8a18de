#include "detection/commands/predict.h"

#include "common/error.h"
#include "common/log.h"
#include "common/require.h"
#include "common/text.h"
#include "detection/device/device.h"

namespace frcnn {
namespace {

// With the overrides, and with the threshold of what is shown.
Model model_for(const PredictRequest& request, const ModelSource& source) {
  require_between("--min-score", request.min_score.value_or(0), 0, 1);
  Model model = source.read();
  apply_overrides(model.config, request.overrides);
  const float floor = model.config.test.detections.min_score;
  for (const std::string& change : request.overrides) {
    const std::string section = split(change, '.').front();
    if (section != "input" && section != "test" && section != "cpu" && section != "gpu")
      throw InputError("'{}': `predict` can change only the keys under input, test, cpu and gpu", change);
    if (change.starts_with("test.min_score")) model.min_score = floor;
  }
  model.min_score = request.min_score.value_or(model.min_score);
  if (request.min_score && static_cast<float>(model.min_score) < floor) {
    log_warning(
        "--min-score is {0:g}, but the model gives no detection up to its test.min_score of {1:g}; for "
        "those, add test.min_score={0:g}",
        model.min_score, floor);
  }
  return model;
}

}  // namespace

PredictJob::PredictJob(const PredictRequest& request)
    : source_(ModelSource::find(request.model, "MODEL")),
      model_(model_for(request, source_)),
      sources_(list_sources(request.sources)),
      files_(request.files, sources_, model_, source_.file) {}

void PredictJob::load(const DeviceContext& device) {
  explain_lack_of_memory(kInferenceRemedy, [&] { detector_.emplace(model_, device); });
}

void PredictJob::run(const std::function<void(const Row&)>& on_row, const std::function<void()>& on_end,
                     const std::stop_token& stop) {
  std::vector<std::string> faults;
  size_t capped = 0;
  const auto use = [&](const Picture& picture, Findings found) {
    if (!picture.frame.fault.empty()) {
      faults.push_back(picture.frame.fault);
      if (sources_.size() > 1) log_warning("going on after {}", faults.back());
    }
    capped += found.complete_from > model_.min_score ? 1 : 0;
    std::erase_if(found.detections,
                  [&](const Detection& detection) { return detection.score < model_.min_score; });
    files_.add(picture, found.detections);
    on_row({sources_[picture.source].path, picture, found.detections, model_.classes});
  };
  explain_lack_of_memory(kInferenceRemedy,
                         [&] { detect_in_sources(detector_.value(), sources_, use, stop); });
  on_end();
  files_.finish(faults.empty() && !stop.stop_requested());
  if (capped > 0) {
    log_warning(
        "{} images may have more objects than the limits let through; raise test.max_detections ({}) and "
        "test.proposals.count ({}), or set input.tile",
        capped, model_.config.test.detections.max_detections, model_.config.test.proposals.count);
  }
  if (faults.empty() || stop.stop_requested()) return;
  if (sources_.size() == 1) throw InputError("{}", faults.front());
  throw InputError("{}\n{} of the {} sources could not be read; the others are done.", faults.front(),
                   faults.size(), sources_.size());
}

}  // namespace frcnn
