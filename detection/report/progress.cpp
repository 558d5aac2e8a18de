#include "detection/report/progress.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/text.h"
#include "detection/eval/evaluation.h"

namespace frcnn {
namespace {

constexpr int kWidest = 100;
constexpr int kShortestBar = 5;

std::string loss_text(double loss) {
  return std::abs(loss) < 1000 ? fmt::format("{:.3f}", loss) : fmt::format("{:.1e}", loss);
}

std::string speed_text(double images_per_s) {
  return fmt::format("{:.{}f}", images_per_s, images_per_s < 100 ? 1 : 0);
}

// Such as "rpn 0.120 + 0.050, roi 0.300 + 0.410".
std::string by_stage(const LossTerms& terms) {
  std::string text, stage;
  for (const auto& [name, number] : terms) {
    const std::string previous = std::exchange(stage, split(name, '_').front());
    text += stage == previous ? " + " : (text.empty() ? "" : ", ") + stage + " ";
    text += loss_text(number);
  }
  return text;
}

// The RPN's targets do not depend on the model, so its loss does fall as the model learns.
double rpn_loss(LossTerms terms) {
  std::erase_if(terms, [](const auto& term) { return !term.name.starts_with("rpn_"); });
  return total_of(terms);
}

std::string with_bar(const std::string& text, double share_done, int room) {
  const int width = std::max(room - static_cast<int>(text.size()) - 3, 0);
  const std::string bar(static_cast<size_t>(std::clamp(share_done, 0.0, 1.0) * width), '#');
  return fmt::format("[{}{}] {}", bar, std::string(width - bar.size(), '.'), text).substr(0, room);
}

}  // namespace

std::string duration_text(std::optional<double> seconds) {
  if (!seconds) return "?";
  const int64_t whole = std::llround(*seconds);
  const int64_t minutes = whole / 60;
  const int64_t hours = minutes / 60;
  if (hours >= 48) return fmt::format("{}d{:02}h", hours / 24, hours % 24);
  if (hours >= 1) return fmt::format("{}h{:02}m", hours, minutes % 60);
  return fmt::format("{}m{:02}s", minutes, whole % 60);
}

double total_of(const LossTerms& terms) {
  double total = 0;
  for (const auto& term : terms) total += term.number;
  return total;
}

std::string progress_bar(const StepRecord& record, const Outlook& outlook, int columns) {
  const auto& [total_steps, seconds_left, ap] = outlook;
  const int room = std::min(columns - 1, kWidest);  // The last column would wrap.
  const std::string total = std::to_string(total_steps);
  const std::string head = fmt::format("{:>{}}/{} epoch {:.1f} AP {:>4}", record.step, total.size(), total,
                                       record.epoch, percent(ap));
  const std::string loss = " rpn loss " + loss_text(rpn_loss(record.losses));
  const std::string speed = fmt::format(" {:>4} img/s", speed_text(record.images_per_s));
  const std::string wait = fmt::format(" wait {:>2.0f}%", 100 * record.data_wait_share);
  const std::string eta = fmt::format(" eta {:>6}", duration_text(seconds_left));
  const auto room_beside = [&](const std::string& text) { return room - static_cast<int>(text.size()) - 3; };
  std::string text = head + loss + speed + wait + eta;
  if (room_beside(text) < kShortestBar) text = head + loss + speed + eta;
  if (room_beside(text) < kShortestBar) text = head + speed + eta;
  return with_bar(text, static_cast<double>(record.step) / std::max(total_steps, 1), room);
}

std::string work_bar(const std::string& place, double share_done, double images_per_s,
                     std::optional<double> seconds_left, int columns) {
  return with_bar(
      fmt::format("{} {:>4} img/s eta {:>6}", place, speed_text(images_per_s), duration_text(seconds_left)),
      share_done, std::min(columns - 1, kWidest));
}

std::string progress_line(const StepRecord& record, const Outlook& outlook) {
  const auto& [total_steps, seconds_left, ap] = outlook;
  std::string line =
      fmt::format("step {}/{}  epoch {:.1f}  AP {}  losses ({})  lr {:.2e}  {} img/s  data wait {:.0f}%",
                  record.step, total_steps, record.epoch, percent(ap), by_stage(record.losses), record.lr,
                  speed_text(record.images_per_s), 100 * record.data_wait_share);
  if (record.skipped_steps > 0) line += fmt::format("  {} steps skipped", record.skipped_steps);
  if (seconds_left) line += fmt::format("  {} left", duration_text(seconds_left));
  return line;
}

}  // namespace frcnn
