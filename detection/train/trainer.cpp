#include "detection/train/trainer.h"

#include "common/error.h"
#include "detection/model/detect_split.h"
#include "detection/report/html_report.h"
#include "detection/train/stop_signals.h"

namespace frcnn {

Trainer::Trainer(const Parts& parts, RunState state, double min_score)
    : parts_(parts),
      state_(std::move(state)),
      min_score_(min_score),
      log_(parts.folder.path(), state_.done, parts.schedule.total_steps()),
      monitor_(parts.job, parts.schedule, log_),
      feeder_(parts.job.train(), loader_options(parts.job.config, parts.job.dataset, parts.device),
              state_.done, parts.device),
      results_(parts.device),
      checkpoints_(parts.folder),
      saved_at_(state_.done) {
  write_file(parts.folder.config(), to_yaml(parts.job.config));
}

RunState Trainer::run() {
  if (validation_is_due()) validate();  // The run was stopped in the midst of it.
  while (state_.done < parts_.schedule.total_steps() && stop_signal() == 0) {
    const at::Tensor& result =
        parts_.step(next_batch(), parts_.schedule.rates(state_.done));  // Nothing waits here.
    ++state_.done;
    monitor_.observe(results_.push(state_.done, result), feeder_.waited_seconds());
    if (validation_is_due()) validate();
    if (checkpoint_is_due()) save_progress();
    checkpoints_.poll();
  }
  save_progress();
  checkpoints_.finish();
  return state_;
}

StepInput Trainer::next_batch() {
  try {
    return feeder_.next();
  } catch (const InputError&) {
    // The run can go on from here once the images are mended.
    save_progress();
    checkpoints_.finish();
    throw;
  }
}

bool Trainer::validation_is_due() const {
  return parts_.schedule.validates_after(state_.done) && state_.validated_at < state_.done;
}

bool Trainer::checkpoint_is_due() const {
  const int every = parts_.job.config.train.checkpoint_every;
  return every > 0 ? state_.done % every == 0 : Clock::now() - saved_time_ >= std::chrono::minutes(10);
}

// Weights on which steps keep failing may be finite and still useless, so they replace no checkpoint.
bool Trainer::weights_are_sound() {
  monitor_.observe(results_.drain(), feeder_.waited_seconds());
  if (state_.done == parts_.schedule.total_steps()) monitor_.check_final_step();
  return !monitor_.is_diverging();
}

Model Trainer::snapshot() const {
  return {.config = parts_.job.config,
          .classes = parts_.job.dataset.classes,
          .min_score = min_score_,
          .weights = parts_.step.parameters().inference_weights()};
}

void Trainer::validate() {
  if (!weights_are_sound()) return;
  const Config& config = parts_.job.config;
  const Split& val = parts_.job.val();
  Model model = snapshot();
  const SplitDetections detections = detect_split(Detector(model, parts_.device.str()), val,
                                                  config.input.bit_depth, [] { return stop_signal() == 0; });
  if (detections.size() < val.images.size()) return;

  const Evaluation evaluation =
      evaluate(val, model.classes, detections, config.test.detections.max_detections);
  log_.record_validation(state_.done, evaluation);
  state_.validated_at = state_.done;
  model.min_score = min_score_ = evaluation.best_f1_score_threshold.value_or(min_score_);
  const bool is_best = evaluation.ap.value_or(0) >= state_.best_ap;
  if (is_best) {
    state_.best_at = state_.done;
    state_.best_ap = evaluation.ap.value_or(0);
    state_.best_ap50 = evaluation.ap50.value_or(0);
  }
  save(std::move(model), is_best);
  write_report(parts_.folder.report(),
               {.title = fmt::format("{} at step {}", parts_.folder.path().string(), state_.done),
                .metrics = log_.metrics_file(),
                .split = val,
                .classes = parts_.job.dataset.classes,
                .detections = detections,
                .evaluation = evaluation,
                .bit_depth = config.input.bit_depth});
  monitor_.restart_clock();
}

void Trainer::save_progress() {
  if (saved_at_ < state_.done && weights_are_sound()) save(snapshot(), false);
}

void Trainer::save(Model model, bool is_best) {
  Checkpoint checkpoint{std::move(model), parts_.step.parameters().optimizer_state()};
  state_.save(checkpoint.state);
  checkpoints_.save(std::move(checkpoint), is_best);
  saved_at_ = state_.done;
  saved_time_ = Clock::now();
}

}  // namespace frcnn
