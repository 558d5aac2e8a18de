#include "common/trace.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <vector>

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMostEvents = 200'000;

struct Event {
  const char* name;
  int thread;
  double start_us;
  double duration_us;
};

struct Total {
  Lane lane;
  std::string_view name;
  int64_t calls = 0;
  double us = 0;
};

struct Recording {
  std::function<void()> drain;
  Clock::time_point start = Clock::now();
  std::vector<Event> events;
  std::vector<Total> totals;  // in the order of first use
  std::map<int, Lane> threads;
};

std::atomic<bool> is_recording = false;
std::mutex recording_mutex;
Recording recording;

double microseconds(Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

const char* name_of(Lane lane) { return lane == Lane::kTraining ? "training" : "loader"; }

void record(Lane lane, const char* name, Clock::time_point start) {
  if (lane == Lane::kTraining) recording.drain();
  const double duration_us = microseconds(Clock::now() - start);
  const int thread = static_cast<int>(::syscall(SYS_gettid));  // glibc 2.28 has no gettid.
  const std::lock_guard lock(recording_mutex);
  recording.threads.emplace(thread, lane);
  if (recording.events.size() < kMostEvents) {
    recording.events.push_back({name, thread, microseconds(start - recording.start), duration_us});
  }
  std::vector<Total>& totals = recording.totals;
  const auto found = std::ranges::find(totals, std::string_view(name), &Total::name);
  Total& total = found == totals.end() ? totals.emplace_back(Total{lane, name}) : *found;
  ++total.calls;
  total.us += duration_us;
}

}  // namespace

Trace::Trace(std::function<void()> drain) {
  recording = {.drain = std::move(drain)};
  is_recording = true;
}

Trace::~Trace() { is_recording = false; }

bool Trace::is_on() { return is_recording; }

std::string Trace::json() const {
  const std::lock_guard lock(recording_mutex);
  auto events = nlohmann::ordered_json::array();
  events.push_back({{"ph", "M"}, {"name", "process_name"}, {"pid", 1}, {"args", {{"name", "frcnn"}}}});
  for (const auto& [thread, lane] : recording.threads)
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 1},
                      {"tid", thread},
                      {"args", {{"name", name_of(lane)}}}});
  for (const auto& [name, thread, start_us, duration_us] : recording.events)
    events.push_back(
        {{"ph", "X"}, {"name", name}, {"pid", 1}, {"tid", thread}, {"ts", start_us}, {"dur", duration_us}});
  return nlohmann::ordered_json{{"traceEvents", std::move(events)}}.dump() + "\n";
}

std::string Trace::summary() const {
  const std::lock_guard lock(recording_mutex);
  const double run_us = microseconds(Clock::now() - recording.start);
  std::string text =
      fmt::format("{:<10}{:<18}{:>8}{:>10}{:>12}", "thread", "stage", "calls", "ms each", "of the run");
  for (const Lane lane : {Lane::kTraining, Lane::kLoader}) {
    for (const Total& total : recording.totals) {
      if (total.lane != lane) continue;
      text += fmt::format("\n{:<10}{:<18}{:>8}{:>10.2f}{:>11.1f}%", name_of(lane), total.name, total.calls,
                          total.us / 1e3 / static_cast<double>(total.calls), 100 * total.us / run_us);
    }
  }
  return text;
}

Stage::~Stage() {
  try {
    next(nullptr);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A device's error is reported by its next use.
  }
}

void Stage::next(const char* name) {
  if (!is_recording) return;
  thread_local const Stage* outermost = nullptr;
  if (outermost != nullptr && outermost != this) return;
  outermost = name != nullptr ? this : nullptr;
  if (name_ != nullptr) record(lane_, name_, start_);
  name_ = name;
  start_ = Clock::now();
}

}  // namespace frcnn
