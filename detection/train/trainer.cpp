#include "detection/train/trainer.h"

#include <cmath>

#include "common/error.h"
#include "common/log.h"
#include "common/trace.h"
#include "detection/device/gpu_lock.h"
#include "detection/infer/detect_split.h"
#include "detection/report/html_report.h"
#include "detection/train/validation_detector.h"
#include "detection/train/validation_loss.h"

namespace frcnn {
namespace {

LoaderOptions loader_options_for(const Trainer::Parts& parts) {
  const Config& config = parts.job.config;
  LoaderOptions options =
      loader_options(config, parts.job.dataset, parts.context.device(), parts.world.self());
  options.first_plain_step = parts.schedule.steps_before_last(config.augment.plain_share);
  return options;
}

}  // namespace

Trainer::Trainer(const Parts& parts, RunState state, double min_score)
    : parts_(parts),
      device_(parts.context.device()),
      state_(std::move(state)),
      min_score_(min_score),
      last_step_(parts.schedule.total_steps()),
      log_(parts.world.leads()
               ? std::make_unique<RunLog>(parts.folder->path(), state_.done, last_step_, state_.validated_at)
               : nullptr),
      monitor_(parts.job, parts.schedule, loss_names(parts.step.network()), log_.get()),
      feeder_(parts.job.train(), loader_options_for(parts), state_.done, device_),
      results_(device_),
      saved_at_(state_.done) {
  if (parts.world.leads()) write_file(parts.folder->config(), to_yaml(parts.job.config));
}

void Trainer::fit_step() {
  if (device_.is_cpu()) return;
  parts_.step.fit(feeder_.blanks());
  const TrainOptions& options = parts_.job.config.train;
  if (parts_.world.leads() && options.accumulate == kAuto && parts_.step.passes() > 1) {
    const int images = options.batch_size / parts_.world.size();
    log_info(
        "{} images do not fit the GPU at once, so each step takes {} passes of {} (train.accumulate=auto)",
        images, parts_.step.passes(), images / parts_.step.passes());
  }
  monitor_.restart_clock();
}

RunState Trainer::run(std::unique_lock<std::mutex>& turn) {
  fit_step();
  // The starting weights set the score to beat. A validation is due if the run was stopped in the midst of
  // it.
  if ((state_.done == 0 && state_.start_ap) || validation_is_due()) validate();
  while (goes_on()) {
    train_one_step();
    if (validation_is_due()) validate();
    if (checkpoint_is_due()) save_progress();
    checkpoints_.poll();
    turn = {};
    turn = take_turn(device_);
  }
  save_progress();
  checkpoints_.finish();
  parts_.world.barrier();  // A rank's error would end rank 0 before it has saved.
  if (validation_error_) std::rethrow_exception(validation_error_);
  return state_;
}

// Nothing waits here.
void Trainer::train_one_step() {
  const at::Tensor& result =
      parts_.step(next_batch(), parts_.schedule.rates(state_.done), parts_.stop.stop_requested());
  ++state_.done;
  parts_.world.note_milestone();
  observe(results_.push(state_.done, result));
}

// A rank cannot stop by itself: the others would wait for it in the next step.
bool Trainer::goes_on() const {
  return state_.done < last_step_ && !state_.has_run_out_of_patience(parts_.job.config.train) &&
         (parts_.world.size() > 1 || !parts_.stop.stop_requested());
}

void Trainer::observe(const std::vector<StepResult>& results) {
  for (const StepResult& result : results) {
    // By that step every rank has read this result, though rank 0 reads it sooner if it saves a checkpoint.
    if (result.asks_to_stop) last_step_ = std::min(last_step_, result.done + results_.lag());
  }
  monitor_.observe(results, feeder_.waited_seconds());
}

StepInput Trainer::next_batch() {
  try {
    return feeder_.next();
  } catch (const std::exception&) {
    // The run can go on from here once the cause is mended.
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
  observe(results_.drain());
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
  const Stage stage("validation");
  World& world = parts_.world;
  Model model = snapshot();
  if (world.size() > 1) {
    const std::string drift = world.disagreement({weights_fact(model.weights)});
    if (!drift.empty()) throw RunError("{}\nOne of them computes wrongly; resume on other hardware.", drift);
  }
  // The first validation shall not cost the run.
  if (world.leads() && saved_at_ == 0 && state_.done > 0) save(model, false);
  std::optional<SplitDetections> detections;
  std::optional<ValidationLosses> losses;
  const auto measure = [&] {
    const ValidationDetector detector(model, parts_.step, parts_.context, world.size());
    detections = detect_split(world, detector.get(), parts_.job.val(), parts_.stop);
    if (detections) losses = validation_losses(world, detector.get(), parts_.job, parts_.stop);
  };
  try {
    parts_.step.lend_memory(measure);
  } catch (const std::exception&) {
    validation_error_ = std::current_exception();
  }
  if (!detections || !losses) {
    last_step_ = state_.done;
    return;
  }
  state_.validated_at = state_.done;
  if (world.leads()) record_validation(std::move(model), *detections, *losses);
  state_.stale_validations = std::stoi(world.broadcast(std::to_string(state_.stale_validations)));
  monitor_.restart_clock();
}

void Trainer::record_validation(Model model, const SplitDetections& detections,
                                const ValidationLosses& losses) {
  const Config& config = parts_.job.config;
  const Split& val = parts_.job.val();
  const SplitResults results = to_results(val, model.classes, detections);
  const Evaluation evaluation =
      evaluate_heads(val, model.classes, results, {detection_limit(config, val)}, config.model.shapes());
  log_->record_validation(state_.done, evaluation, losses);
  if (!std::isfinite(total_of(losses.terms))) return pass_over_diverged_model();
  if (evaluation.best_f1) min_score_ = evaluation.best_f1->score_threshold;
  model.min_score = min_score_;
  const double ap = evaluation.leading().ap.value_or(0);
  if (state_.done == 0) state_.start_ap = ap;
  const bool is_best = state_.done == 0 ? ap > 0 : ap >= state_.best_ap;
  // A model that has yet to find anything, or to beat its start, is given more time.
  const bool is_stale = state_.best_at > 0 && state_.best_ap > 0 && ap <= state_.best_ap;
  state_.stale_validations = is_stale ? state_.stale_validations + 1 : 0;
  if (is_best) {
    state_.best_at = state_.done;
    state_.best_ap = ap;
    state_.best_ap50 = evaluation.leading().ap50.value_or(0);
  }
  save(std::move(model), is_best);
  log_->try_to_write([&] {
    write_report(parts_.folder->report(),
                 {.title = fmt::format("{} at step {}", parts_.folder->path().string(), state_.done),
                  .metrics = log_->metrics_file(),
                  .split = val,
                  .classes = parts_.job.dataset.classes,
                  .results = results,
                  .evaluation = evaluation,
                  .bit_depth = config.input.bit_depth,
                  .limbs = config.model.shapes().skeleton.limbs});
  });
}

// Such a model may yet recover, but replaces no checkpoint.
void Trainer::pass_over_diverged_model() {
  const std::string finding =
      fmt::format("at step {} the model's validation loss is not finite", state_.done);
  if (state_.done < parts_.schedule.total_steps()) return log_warning("{}; it is not kept", finding);
  checkpoints_.finish();
  throw RunError("{}, so it has diverged\nLower train.lr or set train.clip_norm.", finding);
}

void Trainer::save_progress() {
  if (!parts_.world.leads() || saved_at_ == state_.done || !weights_are_sound()) return;
  const Stage stage("checkpoint");
  save(snapshot(), false);
}

void Trainer::save(Model model, bool is_best) {
  model.standing = state_.standing();
  Checkpoint checkpoint{std::move(model), parts_.step.parameters().optimizer_state()};
  state_.save(checkpoint.state);
  checkpoints_.save(*parts_.folder, std::move(checkpoint), is_best);
  saved_at_ = state_.done;
  saved_time_ = Clock::now();
}

}  // namespace frcnn
