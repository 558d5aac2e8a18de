#include "detection/train/train.h"

#include <c10/core/StreamGuard.h>

#include "common/error.h"
#include "common/log.h"
#include "common/signals.h"
#include "common/trace.h"
#include "data/images/geometry.h"
#include "detection/device/device.h"
#include "detection/device/runtime.h"
#include "detection/dist/muted_log.h"
#include "detection/dist/ranks.h"
#include "detection/io/pretrained.h"
#include "detection/train/trainer.h"

namespace frcnn {
namespace {

template <typename Action>
void while_resuming(const fs::path& file, const Action& action) {
  try {
    action();
  } catch (const InputError& error) {
    throw InputError("cannot resume {}: {}", file.string(), error.what());
  }
}

RunState resumed_state(const Checkpoint& checkpoint, const fs::path& file, const TrainingJob& job,
                       int total_steps) {
  check_resumable(checkpoint, file, job);
  RunState state = RunState::load(checkpoint.state);
  if (state.done > total_steps) {
    throw InputError("it has done {} steps, more than the {} now asked for", state.done, total_steps);
  }
  return state;
}

// The process may have died between the two files, and the best one may have been lost since.
void restore_best(const RunFolder& folder, const Model& last, RunState& state) {
  if (state.best_at == state.done) return write_model(folder.best(), last);
  if (holds_whole_model(folder.best())) return remove_credentials(folder.best());
  log_warning("{}, the model of step {}, is {}; that of the next validation takes its place",
              folder.best().string(), state.best_at, fs::exists(folder.best()) ? "damaged" : "gone");
  state.best_at = 0;
  state.best_ap = state.best_ap50 = 0;
}

int stop_signal_of_any_rank(World& world) {
  int signal = 0;
  for (const std::string& text : world.all_gather(std::to_string(stop_signal()))) {
    signal = std::max(signal, std::stoi(text));
  }
  return signal;
}

// What a run begins from. Each rank reads it for itself.
struct Start {
  Start(const TrainRequest& request, const TrainingJob& job, int total_steps, World& world)
      : last(RunFolder::last_checkpoint(request.folder)),
        resumes(request.resume && fs::exists(last)),
        state{.data_fingerprint = job.data_fingerprint()} {
    std::vector<Fact> facts = config_facts(job.config);
    facts.insert(facts.begin(), {"the dataset's fingerprint", state.data_fingerprint});
    facts.push_back({"the checkpoint to resume", resumes ? "there" : "missing"});
    require_agreement(world, facts);

    const MutedLog muted(!world.leads());
    if (!resumes) begin_afresh(job);
    if (world.leads()) {
      folder.emplace(request.folder.empty() ? RunFolder::claim_numbered(request.name) : request.folder,
                     request.resume);
    }
    if (resumes) {
      checkpoint = read_checkpoint(last);
      while_resuming(last, [&] { state = resumed_state(checkpoint, last, job, total_steps); });
      if (folder) remove_credentials(last);
      if (folder && state.has_best()) restore_best(*folder, checkpoint.model, state);
    }
    if (world.size() > 1) {
      require_agreement(
          world, {{"the first step", std::to_string(state.done)}, weights_fact(checkpoint.model.weights)});
    }
  }

  void begin_afresh(const TrainingJob& job) {
    const Config& config = job.config;
    StartingWeights weights = starting_weights(config.model, job.dataset.classes, config.train.seed);
    const Network network = describe_network(config.model, static_cast<int>(job.dataset.classes.size()));
    rate_factors = suit_to_pretrained(network, weights, config.train);
    checkpoint.model.weights = std::move(weights.tensors);
    if (weights.knows_a_class) state.start_ap = 0;  // until it is measured
  }

  fs::path last;
  bool resumes;
  RunState state;
  Checkpoint checkpoint;
  RateFactors rate_factors;         // of a new run; a checkpoint has its own
  std::optional<RunFolder> folder;  // on rank 0
};

TrainSummary run_job(const TrainRequest& request, const TrainingJob& job, const Placement& placement,
                     World& world) {
  const Sampler sampler = job.sampler();
  const Schedule schedule(job.config.train, sampler.steps_per_epoch());
  configure_cudnn(job.config, schedule.total_steps() / std::ssize(sampler.canvases()));

  Start start(request, job, schedule.total_steps(), world);
  start.state.shipped_config = request.run.shipped;
  const std::string carrier = world.connect(placement.device);
  std::optional<Trace> trace;
  if (!request.profile.empty()) trace.emplace([&] { synchronize(placement.device); });
  TrainStep step(job.config, static_cast<int>(job.dataset.classes.size()), start.checkpoint.model.weights,
                 placement, &world);
  step.parameters().set_rate_factors(start.rate_factors);
  if (start.resumes) while_resuming(start.last, [&] { step.parameters().restore(start.checkpoint.state); });
  const double min_score = start.checkpoint.model.min_score;
  start.checkpoint = {};

  const RunFolder* folder = start.folder ? &*start.folder : nullptr;
  if (folder != nullptr) {
    log_info("{} {} on {} in {}: step {} of {}, {} images each, {} steps an epoch",
             start.resumes ? "resuming" : "training", folder->path().string(), placement.device.str(),
             c10::getDtypeNames(placement.compute_type).first, start.state.done, schedule.total_steps(),
             job.config.train.batch_size, sampler.steps_per_epoch());
    if (world.size() > 1)
      log_info("{} ranks share each step, and sum their gradients through {}", world.size(), carrier);
  }
  catch_stop_signals(world.size() > 1);
  const RunState state =
      Trainer({job, schedule, folder, step, placement.device, world}, start.state, min_score).run();
  if (trace && world.leads()) {
    log_line(trace->summary());
    write_file(request.profile, trace->json());
  }
  const bool reached_end = state.validated_at == schedule.total_steps();
  const bool finished = reached_end || state.has_run_out_of_patience(job.config.train);
  if (finished && !reached_end && world.leads()) {
    log_info("stopping early at step {} of {}: AP has not risen in {} validations (train.patience)",
             state.done, schedule.total_steps(), state.stale_validations);
  }
  return {folder != nullptr ? folder->path() : fs::path(), state, schedule.total_steps(),
          finished ? 0 : stop_signal_of_any_rank(world)};
}

void check_batch_divides(const TrainOptions& options, int ranks) {
  const int passes = options.accumulate == kAuto ? 1 : options.accumulate;
  if (options.batch_size % (ranks * passes) == 0) return;
  throw InputError("train.batch_size is {}, the total over all ranks, but must be a multiple of {} ranks{}",
                   options.batch_size, ranks,
                   passes > 1 ? fmt::format(" times train.accumulate of {}", passes) : "");
}

// A batch norm makes a single value zero, and learns a variance of zero from it.
void check_batch_norm_has_values(const TrainingJob& job, int ranks) {
  const ModelOptions& model = job.config.model;
  const TrainOptions& options = job.config.train;
  const bool has_pyramid = model.neck == Neck::kFpn;
  const bool in_backbone = model.norm == Norm::kBatch && !model.is_convnext() && model.trains_stage(4);
  const int images = options.batch_size / ranks / std::max(options.accumulate, 1);
  if (!has_pyramid || images > 1 || !(in_backbone || model.head_norm == Norm::kBatch)) return;
  for (const ImageSize canvas : job.sampler().canvases()) {
    if (canvas.height > kCanvasMultiple || canvas.width > kCanvasMultiple) continue;
    throw InputError(
        "{} is batch, but with one image of {}x{} in a pass its coarsest map has a single value; raise "
        "input.short_side or train.batch_size, or choose group",
        in_backbone ? "model.norm" : "model.head_norm", canvas.width, canvas.height);
  }
}

}  // namespace

TrainSummary train(const TrainRequest& request, World& world) {
  const RunConfig& run = request.run;
  check_batch_divides(run.config.train, world.size());
  const c10::Device device = parse_device(request.device);
  const Placement placement{device, compute_type(run.config.train.precision, device)};
  compute_type(run.config.test.precision, device);  // refuses now what validation would
  if (world.leads() && !request.folder.empty()) RunFolder::check_usable(request.folder, request.resume);
  if (world.leads()) request.outputs.check();
  const TrainingJob job = [&] {
    const MutedLog muted(!world.leads());
    return prepare_job(run.config, world.self());
  }();
  request.outputs.spare(job.dataset);
  check_batch_norm_has_values(job, world.size());

  const c10::StreamGuard stream(side_stream(device));  // A graph cannot be captured on the default stream.
  TrainSummary summary;
  explain_lack_of_memory("raise train.accumulate, or lower train.batch_size or input.short_side",
                         [&] { summary = run_job(request, job, placement, world); });
  return summary;
}

}  // namespace frcnn
