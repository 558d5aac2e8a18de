#include "detection/train/train.h"

#include <c10/core/StreamGuard.h>

#include "common/error.h"
#include "common/log.h"
#include "detection/io/pretrained.h"
#include "detection/model/device.h"
#include "detection/model/initial_weights.h"
#include "detection/model/runtime.h"
#include "detection/train/stop_signals.h"
#include "detection/train/trainer.h"

namespace frcnn {
namespace {

// Timing cuDNN's algorithms takes seconds for each shape, which only many steps repay.
constexpr int kStepsToAutotuneAShape = 2000;

Checkpoint fresh_start(const TrainingJob& job) {
  const ModelOptions& options = job.config.model;
  const std::vector<ClassInfo>& classes = job.dataset.classes;
  const Network network = describe_network(options, static_cast<int>(classes.size()));
  return {.model = {.weights =
                        initial_weights(network, load_pretrained(options, classes), job.config.train.seed)}};
}

template <typename Action>
void while_resuming(const fs::path& file, const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    throw InputError("cannot resume {}: {}", file.string(), error.what());
  }
}

TrainSummary run_job(const TrainRequest& request, const TrainingJob& job, const Placement& placement) {
  const Sampler sampler = job.sampler();
  const Schedule schedule(job.config.train, sampler.steps_per_epoch());
  configure_cudnn(schedule.total_steps() >= kStepsToAutotuneAShape * std::ssize(sampler.canvases()),
                  job.config.train.deterministic);

  const bool resumes = request.resume && fs::exists(RunFolder::last_checkpoint(request.folder));
  Checkpoint start = resumes ? Checkpoint() : fresh_start(job);
  const RunFolder folder(request.folder.empty() ? RunFolder::claim_numbered(request.name) : request.folder,
                         request.resume);
  RunState state{.data_fingerprint = job.data_fingerprint()};
  if (resumes) {
    start = read_checkpoint(folder.last());
    while_resuming(folder.last(), [&] {
      check_resumable(start, job);
      state = RunState::load(start.state);
      if (state.done > schedule.total_steps()) {
        throw InputError("it has done {} steps, more than the {} now asked for", state.done,
                         schedule.total_steps());
      }
    });
    if (state.best_at == state.done && state.best_at > 0) write_model(folder.best(), start.model);
  }

  TrainStep step(job.config, static_cast<int>(job.dataset.classes.size()), start.model.weights, placement);
  if (resumes) while_resuming(folder.last(), [&] { step.parameters().restore(start.state); });
  const double min_score = start.model.min_score;
  start = {};

  log_info("{} {} on {} in {}: step {} of {}, {} images each, {} steps an epoch",
           resumes ? "resuming" : "training", folder.path().string(), placement.device.str(),
           c10::getDtypeNames(placement.compute_type).first, state.done, schedule.total_steps(),
           job.config.train.batch_size, sampler.steps_per_epoch());
  catch_stop_signals();
  state = Trainer({job, schedule, folder, step, placement.device}, state, min_score).run();
  const bool finished = state.validated_at == schedule.total_steps();
  return {folder.path(), state, schedule.total_steps(), finished ? 0 : stop_signal()};
}

bool is_out_of_memory(const std::exception& error) {
  return dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr ||
         dynamic_cast<const std::bad_alloc*>(&error) != nullptr ||
         std::string_view(error.what()).find("can't allocate memory") != std::string_view::npos;
}

}  // namespace

TrainSummary train(const TrainRequest& request) {
  const c10::Device device = parse_device(request.device);
  const Placement placement{device, compute_type(request.config.train.precision, device)};
  compute_type(request.config.test.precision, device);  // refuses now what validation would
  if (!request.folder.empty()) RunFolder::check_usable(request.folder, request.resume);
  const TrainingJob job = prepare_job(request.config);

  const c10::StreamGuard stream(side_stream(device));  // A graph cannot be captured on the default stream.
  try {
    return run_job(request, job, placement);
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
    throw RunError(
        "out of memory on {} with {} images in a pass; raise train.accumulate, or lower train.batch_size or "
        "input.short_side",
        device.str(), job.config.train.batch_size / job.config.train.accumulate);
  }
}

}  // namespace frcnn
