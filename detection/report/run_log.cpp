#include "detection/report/run_log.h"

#include <array>
#include <bit>
#include <cmath>
#include <fstream>

#include "common/error.h"
#include "common/log.h"
#include "events.pb.h"

namespace frcnn {
namespace {

constexpr std::chrono::milliseconds kBarInterval{200};
constexpr std::chrono::milliseconds kLineInterval{10'000};
constexpr std::string_view kEventsPrefix = "events.out.tfevents.";
constexpr std::string_view kEventsSuffix = ".frcnn";

double unix_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

template <typename T>
std::string little_endian(T number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(number);
  return {bytes.begin(), bytes.end()};
}

// CRC-32C, rotated and offset as TFRecord demands.
std::string masked_crc32c(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string as_tfrecord(const tensorboard::Event& event) {
  const std::string bytes = event.SerializeAsString();
  const std::string length = little_endian<uint64_t>(bytes.size());
  return length + masked_crc32c(length) + bytes + masked_crc32c(bytes);
}

// An event file is its header followed by any number of events.
std::string tensorboard_header(double time) {
  tensorboard::Event event;
  event.set_wall_time(time);
  event.set_file_version("brain.Event:2");
  return as_tfrecord(event);
}

// The row's finite values as scalars tagged KIND/NAME.
std::string tensorboard_event(const MetricsRow& row) {
  tensorboard::Event event;
  event.set_wall_time(row.time);
  event.set_step(row.step);
  for (const auto& [name, number] : row.values) {
    if (!std::isfinite(number)) continue;
    tensorboard::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(row.kind + "/" + name);
    value.set_simple_value(static_cast<float>(number));
  }
  return as_tfrecord(event);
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
RunLog::RunLog(const fs::path& folder, int resumed_step, int total_steps, int validated_at)
    : metrics_file_(folder / "metrics.jsonl"),
      events_file_(folder / fmt::format("{}{:.3f}{}", kEventsPrefix, unix_time(), kEventsSuffix)),
      total_steps_(total_steps),
      on_terminal_(log_is_terminal()) {
  std::vector<MetricsRow> rows;
  if (resumed_step > 0) rows = read_metrics(metrics_file_);
  std::erase_if(rows, [&](const MetricsRow& row) {
    return row.step > resumed_step || (row.kind == kValidationRow && row.step > validated_at);
  });
  std::string lines;
  std::string events = tensorboard_header(rows.empty() ? unix_time() : rows.front().time);
  for (const MetricsRow& row : rows) {
    lines += to_json_line(row);
    events += tensorboard_event(row);
    if (row.value("AP") >= 0) latest_ap_ = row.value("AP");
    for (const char* name : kShapeApNames) {
      if (row.value(name) >= 0) latest_ap_ = row.value(name);
    }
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
  const Outlook outlook{total_steps_, seconds_left(now), latest_ap_};
  if (on_terminal_) {
    set_status_line(progress_bar(record, outlook, terminal_columns()));
  } else {
    log_line(progress_line(record, outlook));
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
  row.values.push_back({"F1", evaluation.shared.f1().value_or(NAN)});
  std::string of_shapes;
  for (const Evaluation& of_shape : evaluation.of_shapes) {
    const char* name = name_of(of_shape.measure);
    for (const MetricField& field : kMetricFields)
      row.values.push_back({fmt::format("{}_{}", name, field.name), (of_shape.*field.value).value_or(NAN)});
    of_shapes += fmt::format("  {}: AP {}  AP50 {}", name, percent(of_shape.ap), percent(of_shape.ap50));
  }
  const double loss = total_of(losses.terms);
  if (losses.images > 0) {
    row.values.push_back({"val_loss", loss});
    for (const auto& [name, number] : losses.terms) row.values.push_back({"val_" + name, number});
  }
  append(row);
  latest_ap_ = evaluation.leading().ap;
  log_info("step {}/{}  validation  AP {}  AP50 {}  AP75 {}  AR {}{}{}", step, total_steps_,
           percent(evaluation.ap), percent(evaluation.ap50), percent(evaluation.ap75),
           percent(evaluation.ar100), losses.images > 0 ? fmt::format("  loss {:.3f}", loss) : "", of_shapes);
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
