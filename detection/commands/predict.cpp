#include "detection/commands/predict.h"

#include "common/error.h"
#include "common/log.h"
#include "common/require.h"
#include "detection/commands/inference_request.h"
#include "detection/device/device.h"

namespace frcnn {

Model read_for_prediction(const ModelSource& source, const std::vector<std::string>& overrides,
                          std::optional<double> min_score) {
  Model model = source.read();
  apply_overrides(model.config, overrides);
  require_keys_of_inference(overrides, "predict");
  for (const std::string& change : overrides) {
    if (change.starts_with("test.min_score")) model.min_score = model.config.test.detections.min_score;
  }
  check_min_score(min_score, model.config);
  model.min_score = min_score.value_or(model.min_score);
  return model;
}

bool keep_confident(Findings& found, double min_score) {
  std::erase_if(found.detections, [&](const Detection& detection) { return detection.score < min_score; });
  return found.complete_from > min_score;
}

void warn_of_capped(size_t images, const TestOptions& test) {
  if (images == 0) return;
  log_warning(
      "{} images may have more objects than the limits let through; raise test.max_detections ({}) and "
      "test.proposals.count ({}), or set input.tile",
      images, test.detections.max_detections, test.proposals.count);
}

PredictJob::PredictJob(const PredictRequest& request)
    : source_(ModelSource::find(request.model, "MODEL")),
      model_(read_for_prediction(source_, request.overrides, request.min_score)),
      sources_(list_sources(request.sources)),
      every_(request.every),
      files_(request.files, sources_, model_, source_.file) {
  require_between("--every", every_, 1, std::numeric_limits<int>::max());
  if (every_ > 1 && std::ranges::none_of(sources_, &Source::is_video))
    log_warning("--every skips frames of videos, and no source is one; every image is read");
}

void PredictJob::load(const DeviceContext& device) {
  explain_lack_of_memory(kInferenceRemedy, [&] { detector_.emplace(model_, device, model_.min_score); });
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
    capped += keep_confident(found, model_.min_score) ? 1 : 0;
    const Row row{sources_[picture.source].path, picture, found.detections, model_.classes};
    files_.add(row);
    on_row(row);
  };
  try {
    explain_lack_of_memory(kInferenceRemedy,
                           [&] { detect_in_sources(detector_.value(), sources_, every_, use, stop); });
  } catch (const std::exception&) {
    files_.finish_tables(/*is_complete=*/false);
    throw;
  }
  on_end();
  files_.finish(faults.empty() && !stop.stop_requested());
  warn_of_capped(capped, model_.config.test);
  if (faults.empty() || stop.stop_requested()) return;
  if (sources_.size() == 1) throw InputError("{}", faults.front());
  throw InputError("{}\n{} of the {} sources could not be read; the others are done.", faults.front(),
                   faults.size(), sources_.size());
}

}  // namespace frcnn
