#include "detection/train/time_budget.h"

#include <algorithm>

#include "common/log.h"
#include "detection/device/device.h"
#include "detection/infer/detect_split.h"
#include "detection/train/batch_feeder.h"
#include "detection/train/schedule.h"
#include "detection/train/suit_length.h"
#include "detection/train/validation_detector.h"

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double pixels_of(ImageSize canvas) { return 1.0 * canvas.height * canvas.width; }

double mean_pixels(Sampler sampler) {
  constexpr int kSteps = 1000;
  double sum = 0;
  for (int step = 0; step < kSteps; ++step) sum += pixels_of(sampler.plan(step).canvas);
  return sum / kSteps;
}

// The first step on each canvas takes longer, and so counts only for want of others.
double time_steps(const TimeTrial& trial, const Config& config, TrainStep& step) {
  constexpr size_t kFewestSteps = 3;
  constexpr double kShareOfTheRun = 0.04, kMostSeconds = 30;
  const double allowed = std::min(kMostSeconds, kShareOfTheRun * 60 * config.train.minutes);
  const c10::Device device = trial.context.device();
  BatchFeeder feeder(trial.job.train(), loader_options(config, trial.job.dataset, device, trial.world.self()),
                     0, device);
  if (device.is_cuda()) step.fit(feeder.blanks());
  std::vector<ImageSize> canvases;
  std::vector<double> on_new, on_known;  // seconds for each pixel
  const Clock::time_point first = Clock::now();
  do {
    const Clock::time_point start = Clock::now();
    const StepInput input = feeder.next();
    step(input, {});
    synchronize(device);
    trial.world.note_milestone();
    const ImageSize canvas = input.layout.shape.canvas;
    const bool is_known = std::ranges::find(canvases, canvas) != canvases.end();
    (is_known ? on_known : on_new).push_back(seconds_since(start) / pixels_of(canvas));
    if (!is_known) canvases.push_back(canvas);
  } while (!trial.world.any(trial.stop.stop_requested() || (on_new.size() + on_known.size() >= kFewestSteps &&
                                                            seconds_since(first) > allowed)));
  std::vector<double>& per_pixel = on_known.size() >= kFewestSteps ? on_known : on_new;
  std::ranges::sort(per_pixel);
  return per_pixel[(per_pixel.size() - 1) / 2] * mean_pixels(trial.job.sampler());
}

// An image's loss takes about as long as its detections.
double time_validation(const TimeTrial& trial, const Config& config, TrainStep& step) {
  constexpr size_t kImagesPerRank = 6;
  const std::vector<ImageRecord>& all = trial.job.val().images;
  const size_t count = std::min(all.size(), kImagesPerRank * trial.world.size());
  Split some{.name = trial.job.val().name};
  for (size_t index = 0; index < count; ++index) some.images.push_back(all[index * all.size() / count]);
  const size_t images = all.size() + std::min<size_t>(all.size(), config.train.validation_loss_images);
  double seconds = 0;
  step.lend_memory([&] {
    const Clock::time_point start = Clock::now();
    const Model model{.config = config,
                      .classes = trial.job.dataset.classes,
                      .weights = step.parameters().inference_weights()};
    const ValidationDetector detector(model, step, trial.context, trial.world.size());
    detect_split(trial.world, detector.get(), some, trial.stop);
    // The set-up and a first round stand for the fixed costs, the checkpoint and the report among them.
    const double fixed = seconds_since(start);
    detect_split(trial.world, detector.get(), some, trial.stop);
    seconds =
        fixed + (seconds_since(start) - fixed) * static_cast<double>(images) / static_cast<double>(count);
  });
  return seconds;
}

struct Estimate {
  double step_seconds = 0;
  double validation_seconds = 0;
  int steps = 0;  // the same on every rank
  bool fits = false;
};

// `config` has no `auto` left.
Estimate estimate(const TimeTrial& trial, Config config) {
  // On the CPU, masks and keypoints cost time for each positive ROI, and an untrained RPN gives few.
  config.train.rois.foreground_from /= 2;
  TrainStep step(config, static_cast<int>(trial.job.dataset.classes.size()), trial.weights,
                 training_plans(config, trial.context), &trial.world);
  const double per_step = time_steps(trial, config, step),
               per_validation = time_validation(trial, config, step);
  const double left = 60 * config.train.minutes - seconds_since(trial.began);
  const int steps_per_epoch = trial.job.sampler().steps_per_epoch();
  const auto fits = [&](int steps) {
    config.train.steps = steps;
    return steps * per_step + Schedule(config.train, steps_per_epoch).validations() * per_validation <= left;
  };
  // The number of validations rises and falls with the length, so this goes down from too many steps.
  auto steps = static_cast<int>(std::clamp(left / per_step, 1.0, 1e9));
  while (steps > 1 && !fits(steps)) steps -= 1 + steps / 1000;
  return {per_step, per_validation, std::stoi(trial.world.broadcast(std::to_string(steps))), fits(steps)};
}

}  // namespace

// The length decides on the augmentation, which costs time. So if that is turned on, the steps are timed
// again.
int steps_for_minutes(const TimeTrial& trial) {
  Estimate result{.steps = 1};
  for (const bool is_first : {true, false}) {
    Config config = trial.job.config;
    config.train.steps = result.steps;
    const bool augments = !suit_length(config, trial.job.sampler().steps_per_epoch()).empty();
    if (is_first || augments) result = estimate(trial, config);
  }
  log_info("  a step takes {:.3g} s and a validation {:.3g} s, so train.minutes={:g} makes train.steps={}",
           result.step_seconds, result.validation_seconds, trial.job.config.train.minutes, result.steps);
  if (!result.fits) log_warning("one step and its validation take longer than train.minutes allows");
  return result.steps;
}

}  // namespace frcnn
