#include "detection/train/schedule.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "common/error.h"

namespace frcnn {
namespace {

int count_steps(const TrainOptions& options, int steps_per_epoch) {
  if (options.steps > 0) return options.steps;
  const int64_t steps = int64_t{options.epochs} * steps_per_epoch;
  if (steps > std::numeric_limits<int>::max() / 2) {
    throw InputError("train.epochs is {}, which makes {} steps; lower it", options.epochs, steps);
  }
  return static_cast<int>(steps);
}

// AdamW moves each weight by about its rate in a step, so a short run needs a higher one to get far enough.
double adamw_rate(int batch_size, int steps) {
  constexpr double kLongRun = 20'000;
  constexpr double kMostRaised = 1e-3;
  const double rate = 2e-4 * std::sqrt(batch_size / 8.0);
  return std::max(rate, std::min(kMostRaised, rate * std::sqrt(kLongRun / steps)));
}

// An average over a twentieth of the run, or over 200 steps if that is more. `Schedule::rates` keeps it from
// reaching back to a short run's start.
double average_decay(double steps) {
  return std::clamp(std::round(1e6 * (1 - 20 / steps)) / 1e6, 0.995, 0.9999);
}

}  // namespace

void resolve_optimizer(TrainOptions& options, int steps_per_epoch) {
  const bool is_sgd = options.optimizer == OptimizerKind::kSgd;
  if (options.lr == kAuto) {
    options.lr = is_sgd ? 0.02 * options.batch_size / 16
                        : adamw_rate(options.batch_size, count_steps(options, steps_per_epoch));
  }
  if (options.weight_decay == kAuto) options.weight_decay = is_sgd ? 1e-4 : 0.05;
  if (options.ema == kAuto) options.ema = average_decay(count_steps(options, steps_per_epoch));
}

Schedule::Schedule(TrainOptions options, int steps_per_epoch)
    : options_(std::move(options)),
      steps_per_epoch_(steps_per_epoch),
      total_steps_(count_steps(options_, steps_per_epoch)) {}

double Schedule::decay_factor(int step) const {
  const double progress = static_cast<double>(step) / total_steps_;
  if (options_.decay == Decay::kCosine) return 0.5 * (1 + std::cos(std::numbers::pi * progress));
  if (options_.decay == Decay::kConstant) return 1;
  if (options_.decay == Decay::kLinear) return std::min(1.0, (1 - progress) / options_.decay_share);
  return std::pow(0.1,
                  std::ranges::count_if(options_.decay_at, [&](double share) { return progress >= share; }));
}

StepRates Schedule::rates(int step) const {
  const int warmup_steps = std::min(options_.warmup_steps, total_steps_ / 5);
  const double warmup = step < warmup_steps ? (step + 1.0) / warmup_steps : 1;
  return {.learning_rate = options_.lr * warmup * decay_factor(step),
          .average_decay = std::min(options_.ema, step / (step + 9.0))};
}

bool Schedule::logs_after(int done) const { return done % options_.log_every == 0 || done == total_steps_; }

int Schedule::steps_before_last(double share) const {
  return static_cast<int>(std::lround((1 - share) * total_steps_));
}

int Schedule::steps_between_validations() const {
  constexpr int kValidations = 10;
  const int epochs_between = std::max(1, static_cast<int>(std::lround(epochs(total_steps_) / kValidations)));
  return options_.validate_every > 0 ? options_.validate_every : epochs_between * steps_per_epoch_;
}

bool Schedule::validates_after(int done) const {
  return done > 0 && (done % steps_between_validations() == 0 || done == total_steps_);
}

}  // namespace frcnn
