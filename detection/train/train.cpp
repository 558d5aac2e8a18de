#include "detection/train/train.h"

#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>

#include "common/error.h"
#include "common/log.h"
#include "common/trace.h"
#include "data/images/geometry.h"
#include "detection/device/device.h"
#include "detection/device/gpu_lock.h"
#include "detection/device/scoped_settings.h"
#include "detection/dist/ranks.h"
#include "detection/io/outputs.h"
#include "detection/io/pretrained.h"
#include "detection/train/time_budget.h"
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
  const bool in_backbone = model.backbone_has(Norm::kBatch) && model.trains_stage(4);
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

std::string run_name(const TrainRequest& request) { return fs::path(request.config).stem(); }

TrainingJob checked_job(const TrainRequest& request, const Recipe& recipe, c10::Device device,
                        const World& world) {
  const Config& config = recipe.config;
  check_batch_divides(config.train, world.size());
  for (const Precision precision : {config.train.precision, config.test.precision})
    compute_type(precision, device);
  Outputs outputs;
  outputs.add("--profile", request.profile, OutputKind::kTrace);
  outputs.add_run(request.folder.empty() ? RunFolder::next_numbered(run_name(request)) : request.folder);
  outputs.spare(request.config);
  outputs.spare(config.model.weights);
  if (world.leads() && !request.folder.empty()) RunFolder::check_usable(request.folder, request.resume);
  if (world.leads()) outputs.check();

  const MutedLog muted(!world.leads());
  std::optional<Model> resumed;
  if (request.continues_a_run()) resumed = read_model(request.folder / kLastFile);
  TrainingJob job = prepare_job(recipe, world.self(), resumed ? &*resumed : nullptr);
  outputs.spare(job.dataset);
  check_batch_norm_has_values(job, world.size());
  return job;
}

constexpr const char* kMemoryRemedy = "raise train.accumulate, or lower train.batch_size or input.short_side";

}  // namespace

// What a run begins from. Each rank reads it for itself.
struct Training::Start {
  Start(const TrainRequest& request, const TrainingJob& job, World& world)
      : last(request.folder / kLastFile),
        resumes(request.continues_a_run()),
        state{.data_fingerprint = job.data_fingerprint()} {
    std::vector<Fact> facts = config_facts(job.config);
    facts.insert(facts.begin(), {"the dataset's fingerprint", state.data_fingerprint});
    facts.push_back({"the checkpoint to resume", resumes ? "there" : "missing"});
    require_agreement(world, facts);

    const MutedLog muted(!world.leads());
    if (!resumes) begin_afresh(job);
    if (world.leads()) {
      folder.emplace(request.folder.empty() ? RunFolder::claim_numbered(run_name(request)) : request.folder,
                     request.resume);
    }
    if (resumes) {
      checkpoint = read_checkpoint(last);
      while_resuming(last,
                     [&] { state = resumed_state(checkpoint, last, job, job.schedule().total_steps()); });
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

Training::Training(const TrainRequest& request, const Recipe& recipe, const DeviceContext& context,
                   World& world)
    : request_(request),
      context_(context),
      world_(world),
      job_(checked_job(request, recipe, context.device(), world)) {
  explain_lack_of_memory(kMemoryRemedy, [&] { start_ = std::make_unique<Start>(request, job_, world); });
  if (!start_->resumes) start_->state.shipped_config = recipe.shipped_name;
}

Training::~Training() = default;

TrainSummary Training::run(const std::stop_token& stop) {
  // A host program may have set any of these otherwise.
  const c10::InferenceMode with_autograd(false);
  const c10::impl::ExcludeDispatchKeyGuard without_autocast(c10::autocast_dispatch_keyset);
  std::optional<WithoutTf32> without_tf32;
  if (context_.device().is_cuda()) without_tf32.emplace();
  TrainSummary summary;
  explain_lack_of_memory(kMemoryRemedy, [&] { summary = run_on_device(stop); });
  return summary;
}

TrainSummary Training::run_on_device(const std::stop_token& stop) {
  Start& start = *start_;
  const Config& config = job_.config;
  const PlanContext plans = training_plans(config, context_);
  const c10::Device device = context_.device();
  std::unique_lock turn = take_turn(device);
  const c10::StreamGuard stream(side_stream(device));  // A graph cannot be captured on the default stream.
  const std::string carrier = world_.connect(device);
  // LibTorch keeps the first plan that it finds for a shape, so autotuning cannot wait for the time trial.
  constexpr double kUsualStepsInAMinute = 600;
  const auto expected_steps =
      static_cast<int64_t>(config.train.awaits_timing() ? kUsualStepsInAMinute * config.train.minutes
                                                        : job_.schedule().total_steps());
  std::optional<CudnnSettings> cudnn;
  if (device.is_cuda()) cudnn.emplace(config, expected_steps / std::ssize(job_.sampler().canvases()));
  if (config.train.awaits_timing()) {
    const MutedLog muted(!world_.leads());
    job_.config.train.steps =
        steps_for_minutes({job_, start.checkpoint.model.weights, context_, world_, began_, stop});
    job_.settle_length();
  }
  const Schedule schedule = job_.schedule();
  const int total_steps = schedule.total_steps();
  std::optional<Trace> trace;
  if (!request_.profile.empty()) trace.emplace([&] { synchronize(device); });
  TrainStep step(config, static_cast<int>(job_.dataset.classes.size()), start.checkpoint.model.weights, plans,
                 &world_);
  step.parameters().set_rate_factors(start.rate_factors);
  if (start.resumes) while_resuming(start.last, [&] { step.parameters().restore(start.checkpoint.state); });
  const double min_score = start.checkpoint.model.min_score;
  start.checkpoint = {};

  const RunFolder* folder = start.folder ? &*start.folder : nullptr;
  if (folder != nullptr) {
    log_info("{} {} on {} in {}: step {} of {}, {} images each, {} steps an epoch",
             start.resumes ? "resuming" : "training", folder->path().string(), device.str(),
             c10::getDtypeNames(plans.placement.compute_type).first, start.state.done, total_steps,
             config.train.batch_size, job_.sampler().steps_per_epoch());
    if (world_.size() > 1)
      log_info("{} ranks share each step, and sum their gradients through {}", world_.size(), carrier);
  }
  const RunState state =
      Trainer({job_, schedule, folder, step, context_, world_, stop}, start.state, min_score).run(turn);
  if (trace && world_.leads()) {
    log_line(trace->summary());
    write_file(request_.profile, trace->json());
  }
  const bool reached_end = state.validated_at == total_steps;
  const bool finished = reached_end || state.has_run_out_of_patience(config.train);
  if (finished && !reached_end && world_.leads()) {
    log_info("stopping early at step {} of {}: AP has not risen in {} validations (train.patience)",
             state.done, total_steps, state.stale_validations);
  }
  return {folder != nullptr ? folder->path() : fs::path(), state, total_steps, finished,
          leading_measure(job_.config.model.shapes(), job_.val())};
}

}  // namespace frcnn
