#include "detection/train/monitor.h"

#include <cmath>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"

namespace frcnn {
namespace {

// Enough for fp16's loss scale to fall from its start to 1.
constexpr int kMostSkippedInARow = 20;

}  // namespace

void Monitor::observe(const std::vector<StepResult>& results, double waited_seconds) {
  const Clock::time_point now = Clock::now();
  for (Totals* totals : {&window_, &run_}) {
    totals->seconds += std::chrono::duration<double>(now - last_time_).count();
    totals->waited_seconds += waited_seconds - last_waited_seconds_;
  }
  last_time_ = now;
  last_waited_seconds_ = waited_seconds;

  for (const StepResult& result : results) {
    if (result.skipped_in_a_row >= kMostSkippedInARow) stop_diverged(result);
    latest_ = result;
    ++window_.steps;
    window_.losses.resize(result.losses.size());
    if (result.skipped_in_a_row == 0) {
      ++window_.applied_steps;
      window_.gradient_norm += result.gradient_norm;
      for (size_t term = 0; term < result.losses.size(); ++term)
        window_.losses.at(term) += result.losses.at(term);
    }
    if (log_ == nullptr) continue;
    const StepRecord record = average(result);
    log_->progress(record);
    if (!schedule_.logs_after(result.done)) continue;
    log_->record(record);
    window_ = {};
  }
  warn_if_starved();
}

void Monitor::check_final_step() const {
  if (is_diverging()) stop_diverged(latest_);
}

StepRecord Monitor::average(const StepResult& latest) const {
  const double applied = window_.applied_steps;
  LossTerms losses;
  for (const double sum : window_.losses) losses.push_back({loss_names_.at(losses.size()), sum / applied});
  return {.step = latest.done,
          .epoch = schedule_.epochs(latest.done),
          .losses = losses,
          .lr = latest.learning_rate,
          .gradient_norm = window_.gradient_norm / applied,
          .images_per_s = static_cast<double>(window_.steps) * job_.config.train.batch_size / window_.seconds,
          .data_wait_share = window_.waited_seconds / window_.seconds,
          .skipped_steps = latest.skipped_steps};
}

void Monitor::warn_if_starved() {
  constexpr double kSettleSeconds = 20;
  constexpr double kStarvedShare = 0.2;
  if (has_warned_ || run_.seconds < kSettleSeconds || run_.waited_seconds < kStarvedShare * run_.seconds)
    return;
  has_warned_ = true;
  log_warning(
      "training waits for data {:.0f}% of the time; raise data.workers, or store smaller images on a faster "
      "disk",
      100 * run_.waited_seconds / run_.seconds);
}

void Monitor::stop_diverged(const StepResult& result) const {
  std::vector<std::string> terms;
  for (size_t term = 0; term < result.losses.size(); ++term) {
    if (!std::isfinite(result.losses.at(term))) terms.emplace_back(loss_names_.at(term));
  }
  std::vector<std::string> images;
  for (const int index : job_.sampler().plan(result.done - 1).images)
    images.push_back(job_.train().images[index].path);
  throw RunError(
      "{} steps in a row were not finite, the last (step {}) in {}, on {}\nLower train.lr or set "
      "train.clip_norm. The checkpoints are left as they were.",
      result.skipped_in_a_row, result.done, terms.empty() ? "the gradient" : join(terms, " and "),
      join(images, ", "));
}

}  // namespace frcnn
