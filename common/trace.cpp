#include "common/trace.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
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

thread_local Trace* current_trace = nullptr;
thread_local bool is_in_a_stage = false;

double microseconds(Clock::duration time) { return std::chrono::duration<double, std::micro>(time).count(); }

const char* name_of(Lane lane) { return lane == Lane::kTraining ? "training" : "loader"; }

}  // namespace

struct Trace::Recording {
  void add(Lane lane, const char* name, Clock::time_point begin) {
    if (lane == Lane::kTraining) drain();
    const double duration_us = microseconds(Clock::now() - begin);
    const int thread = static_cast<int>(::syscall(SYS_gettid));  // glibc 2.28 has no gettid.
    const std::lock_guard lock(mutex);
    threads.emplace(thread, lane);
    if (events.size() < kMostEvents) {
      events.push_back({name, thread, microseconds(begin - start), duration_us});
    }
    const auto found = std::ranges::find(totals, std::string_view(name), &Total::name);
    Total& total = found == totals.end() ? totals.emplace_back(Total{lane, name}) : *found;
    ++total.calls;
    total.us += duration_us;
  }

  std::function<void()> drain;
  Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::vector<Event> events;
  std::vector<Total> totals;  // in the order of first use
  std::map<int, Lane> threads;
};

Trace::Trace(std::function<void()> drain) : recording_(new Recording{std::move(drain)}) { join(this); }
Trace::~Trace() { join(nullptr); }

Trace* Trace::current() { return current_trace; }
void Trace::join(Trace* trace) { current_trace = trace; }

std::string Trace::json() const {
  const std::lock_guard lock(recording_->mutex);
  auto events = nlohmann::ordered_json::array();
  events.push_back({{"ph", "M"}, {"name", "process_name"}, {"pid", 1}, {"args", {{"name", "frcnn"}}}});
  for (const auto& [thread, lane] : recording_->threads)
    events.push_back({{"ph", "M"},
                      {"name", "thread_name"},
                      {"pid", 1},
                      {"tid", thread},
                      {"args", {{"name", name_of(lane)}}}});
  for (const auto& [name, thread, start_us, duration_us] : recording_->events)
    events.push_back(
        {{"ph", "X"}, {"name", name}, {"pid", 1}, {"tid", thread}, {"ts", start_us}, {"dur", duration_us}});
  return nlohmann::ordered_json{{"traceEvents", std::move(events)}}.dump() + "\n";
}

std::string Trace::summary() const {
  const std::lock_guard lock(recording_->mutex);
  const double run_us = microseconds(Clock::now() - recording_->start);
  std::string text =
      fmt::format("{:<10}{:<18}{:>8}{:>10}{:>12}", "thread", "stage", "calls", "ms each", "of the run");
  for (const Lane lane : {Lane::kTraining, Lane::kLoader}) {
    for (const Total& total : recording_->totals) {
      if (total.lane != lane) continue;
      text += fmt::format("\n{:<10}{:<18}{:>8}{:>10.2f}{:>11.1f}%", name_of(lane), total.name, total.calls,
                          total.us / 1e3 / static_cast<double>(total.calls), 100 * total.us / run_us);
    }
  }
  return text;
}

Stage::Stage(const char* name, Lane lane) : lane_(lane) {
  if (current_trace == nullptr || std::exchange(is_in_a_stage, true)) return;
  name_ = name;
  start_ = Clock::now();
}

Stage::~Stage() {
  if (name_ == nullptr) return;
  is_in_a_stage = false;
  try {
    current_trace->recording_->add(lane_, name_, start_);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A device's error is reported by its next use.
  }
}

}  // namespace frcnn
