#include "detection/report/run_log.h"

#include <cmath>
#include <fstream>

#include "common/error.h"
#include "common/log.h"
#include "detection/report/tensorboard.h"

namespace frcnn {
namespace {

constexpr std::chrono::milliseconds kBarInterval{200};
constexpr std::chrono::milliseconds kLineInterval{10'000};
constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".frcnn";

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

// Opening the file for each row also shows it at once to readers on a network file system.
void append_to(const fs::path& file, const std::string& bytes) {
  std::ofstream stream(file, std::ios::binary | std::ios::app);
  stream << bytes;
  stream.close();
  if (!stream) {
    throw RunError("{}: cannot be written: {}", file.string(), std::generic_category().message(errno));
  }
}

void remove_event_files(const fs::path& folder) {
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with(kEventsPrefix) && name.ends_with(kEventsSuffix)) fs::remove(entry.path());
  }
}

}  // namespace

// The events are rebuilt from metrics.jsonl, so the two agree wherever the last run was killed. They get a
// new name because a running TensorBoard would read on at its old offset.
RunLog::RunLog(const fs::path& folder, int resumed_step, int total_steps)
    : metrics_file_(folder / "metrics.jsonl"),
      events_file_(folder / fmt::format("{}{:.3f}{}", kEventsPrefix, unix_time(), kEventsSuffix)),
      total_steps_(total_steps),
      on_terminal_(log_is_terminal()) {
  std::vector<MetricsRow> rows;
  if (resumed_step > 0) rows = read_metrics(metrics_file_);
  std::erase_if(rows, [&](const MetricsRow& row) { return row.step > resumed_step; });
  std::string lines;
  std::string events = tensorboard_header(rows.empty() ? unix_time() : rows.front().time);
  for (const MetricsRow& row : rows) {
    lines += to_json_line(row);
    events += tensorboard_event(row);
  }
  try_to_write([&] {
    write_file(metrics_file_, lines);
    remove_event_files(folder);
    write_file(events_file_, events);
  });
}

RunLog::~RunLog() { set_status_line(""); }

void RunLog::progress(const StepRecord& record) {
  const Moment now{record.step, Clock::now()};
  if (!first_progress_) {
    first_progress_ = now;
  } else if (now.time - last_shown_ < (on_terminal_ ? kBarInterval : kLineInterval) &&
             record.step != total_steps_) {
    return;
  }
  last_shown_ = now.time;
  if (on_terminal_) {
    set_status_line(progress_bar(record, total_steps_, seconds_left(now), terminal_columns()));
  } else {
    log_line(progress_line(record, total_steps_, seconds_left(now)));
  }
}

void RunLog::record(const StepRecord& record) {
  MetricsRow row{kTrainRow, record.step, unix_time(), record.losses};
  row.values.insert(row.values.begin(), {{"epoch", record.epoch}, {"loss", total_of(record.losses)}});
  row.values.insert(row.values.end(), {{"lr", record.lr},
                                       {"gradient_norm", record.gradient_norm},
                                       {"images_per_s", record.images_per_s},
                                       {"data_wait_share", record.data_wait_share},
                                       {"skipped_steps", static_cast<double>(record.skipped_steps)}});
  append(row);
}

void RunLog::record_validation(int step, const Evaluation& evaluation, const ValidationLosses& losses) {
  MetricsRow row{kValidationRow, step, unix_time()};
  for (const MetricField& field : kMetricFields) {
    row.values.push_back({field.name, (evaluation.*field.value).value_or(NAN)});
  }
  row.values.push_back({"F1", evaluation.outcomes.f1().value_or(NAN)});
  const double loss = total_of(losses.terms);
  if (losses.images > 0) {
    row.values.push_back({"val_loss", loss});
    for (const auto& [name, number] : losses.terms) row.values.push_back({"val_" + name, number});
  }
  append(row);
  log_info("step {}/{}  validation  AP {}  AP50 {}  AP75 {}  AR {}{}", step, total_steps_,
           percent(evaluation.ap), percent(evaluation.ap50), percent(evaluation.ap75),
           percent(evaluation.ar100), losses.images > 0 ? fmt::format("  loss {:.3f}", loss) : "");
}

void RunLog::append(const MetricsRow& row) {
  try_to_write([&] { append_to(metrics_file_, to_json_line(row)); });
  try_to_write([&] { append_to(events_file_, tensorboard_event(row)); });
}

void RunLog::try_to_write(const std::function<void()>& write) {
  try {
    write();
  } catch (const std::runtime_error& error) {
    if (failures_.insert(error.what()).second) log_warning("{}; training goes on", error.what());
  }
}

std::optional<double> RunLog::seconds_left(Moment now) const {
  const int steps = now.step - first_progress_->step;
  if (steps <= 0) return std::nullopt;
  const double seconds = std::chrono::duration<double>(now.time - first_progress_->time).count();
  return seconds / steps * std::max(total_steps_ - now.step, 0);
}

}  // namespace frcnn
