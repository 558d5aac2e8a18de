#include "detection/dist/watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <mutex>
#include <sstream>
#include <utility>

#include "detection/dist/rendezvous.h"

namespace frcnn {
namespace {

constexpr const char* kFailureKey = "failure";
constexpr const char* kInformedKey = "informed";
constexpr double kFarewellSeconds = 5;

// Seconds between laps. A longer lap than `longest` counts as that much: this process was not running, as
// when a whole job is suspended, and must not hold the time against others.
class LapTimer {
 public:
  explicit LapTimer(double longest) : longest_(longest) {}

  double lap() {
    const auto before = std::exchange(last_, std::chrono::steady_clock::now());
    return std::min(std::chrono::duration<double>(last_ - before).count(), longest_);
  }

 private:
  double longest_;
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

std::string serialize(const Heartbeat& beat) {
  return fmt::format("{} {} {}", beat.beats, beat.work, beat.milestones);
}

std::vector<Heartbeat> parse_heartbeats(const std::vector<std::string>& texts) {
  std::vector<Heartbeat> beats(texts.size());
  for (size_t rank = 0; rank < texts.size(); ++rank) {
    std::istringstream(texts[rank]) >> beats[rank].beats >> beats[rank].work >> beats[rank].milestones;
  }
  return beats;
}

}  // namespace

HealthCheck::HealthCheck(int ranks, const DistOptions& options)
    : options_(options), previous_(ranks), silent_seconds_(ranks) {}

std::optional<std::string> HealthCheck::update(const std::vector<Heartbeat>& heartbeats, double seconds) {
  stalled_seconds_ += seconds;
  for (size_t rank = 0; rank < heartbeats.size(); ++rank) {
    const Heartbeat& now = heartbeats[rank];
    const Heartbeat before = std::exchange(previous_[rank], now);
    if (now.work != before.work || now.milestones != before.milestones) stalled_seconds_ = 0;
    silent_seconds_[rank] = now.beats == before.beats ? silent_seconds_[rank] + seconds : 0;
    if (silent_seconds_[rank] >= options_.timeout) {
      return fmt::format("rank {} has given no sign of life for {:g} s (dist.timeout)", rank,
                         options_.timeout);
    }
  }
  if (stalled_seconds_ < options_.stall_timeout) return std::nullopt;
  const auto [last, first] = std::ranges::minmax_element(heartbeats, {}, &Heartbeat::milestones);
  const std::string who = last->milestones == first->milestones
                              ? "every rank has been stuck at the same point"
                              : fmt::format("rank {} has kept the others waiting", last - heartbeats.begin());
  return fmt::format("{} for {:g} s (dist.stall_timeout)", who, options_.stall_timeout);
}

Watchdog::Watchdog(const RankInfo& self, const DistOptions& options, const Store& store)
    : self_(self),
      options_(options),
      interval_(std::min({options.timeout / 10, options.stall_timeout / 10, 0.5})),
      store_(store.reconnect()),
      store_watcher_([this](const std::stop_token& stop) { watch_store(stop); }),
      heart_([this](const std::stop_token& stop) { exchange_heartbeats(stop); }) {}

void Watchdog::exchange_heartbeats(const std::stop_token& stop) {
  try {
    const std::vector<std::string> keys = keys_of_ranks("heartbeat", self_.size);
    // Reading a key waits until it exists, which it might never do for a rank that has just died.
    for (const std::string& key : keys) store_.set_once(key, serialize({}));
    HealthCheck health(self_.size, options_);
    LapTimer timer(4 * interval_);
    do {
      store_.set(keys[self_.rank], serialize({++beats_, work_, milestones_}));
      if (store_.has(kFailureKey)) end_job(Failure::parse(store_.get(kFailureKey)));
      if (const auto fault = health.update(parse_heartbeats(store_.get_all(keys)), timer.lap())) {
        end_job({1, *fault});
      }
    } while (sleep_unless_stopped(stop, interval_));
  } catch (const std::exception& error) {
    end_job(Failure::of_rank(self_.rank, error));
  }
}

void Watchdog::watch_store(const std::stop_token& stop) {
  LapTimer timer(4 * interval_);
  int64_t beats = 0;
  double silent_seconds = 0;
  while (sleep_unless_stopped(stop, interval_)) {
    silent_seconds += timer.lap();
    if (const int64_t now = beats_; std::exchange(beats, now) != now) silent_seconds = 0;
    if (silent_seconds < options_.timeout) continue;
    exit_with({1, fmt::format("rank {}: {} has given no sign of life for {:g} s (dist.timeout)", self_.rank,
                              store_owner(self_), options_.timeout)});
  }
}

void Watchdog::end_job(const Failure& failure) {
  static std::mutex first_caller;
  first_caller.lock();
  const Deadline deadline(2 * kFarewellSeconds, failure);
  Failure first = failure;
  try {
    first = Failure::parse(store_.set_once(kFailureKey, failure.serialize()));
    leave_with(first);
  } catch (const std::exception&) {
    exit_with(first);  // The store is gone, which the others find out for themselves.
  }
}

void Watchdog::leave_with(Failure failure) {
  if (self_.launcher == Launcher::kFrcnn) {
    Store::connect(self_.store, store_owner(self_), kFarewellSeconds)
        .set_once(kLauncherFailureKey, failure.serialize());
    failure.message.clear();
  }
  // The store ends with its host, which gives the others time to read the cause.
  store_.add(kInformedKey, 1);
  const auto latest = std::chrono::steady_clock::now() + std::chrono::duration<double>(4 * interval_);
  while (self_.hosts_store() && std::chrono::steady_clock::now() < latest) {
    if (store_.add(kInformedKey, 0) == self_.size) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  exit_with(failure);
}

}  // namespace frcnn
