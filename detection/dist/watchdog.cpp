#include "detection/dist/watchdog.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <sstream>
#include <utility>

#include "common/parallel.h"
#include "detection/dist/rendezvous.h"

namespace frcnn {
namespace {

constexpr const char* kFailureKey = "failure";
constexpr const char* kInformedKey = "informed";
constexpr double kFarewellSeconds = 10;

// Posts a rank's heartbeat, and returns those of all ranks.
std::vector<Heartbeat> exchange_heartbeats(c10d::Store& store, const RankInfo& self, const Heartbeat& own) {
  const std::vector<std::string> keys = keys_of_ranks("heartbeat", self.size);
  // Reading a key waits until it exists, which it might never do for a rank that has just died.
  if (own.beats == 1) {
    for (const std::string& key : keys) store.compareSet(key, "", "0 0 0");
  }
  store.set(keys[self.rank], fmt::format("{} {} {}", own.beats, own.work, own.milestones));
  std::vector<Heartbeat> all;
  for (const std::vector<uint8_t>& text : store.multiGet(keys)) {
    Heartbeat& beat = all.emplace_back();
    std::istringstream(std::string(text.begin(), text.end())) >> beat.beats >> beat.work >> beat.milestones;
  }
  return all;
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

Watchdog::Watchdog(const RankInfo& self, const DistOptions& options, c10d::Store& store,
                   FailureHandler on_failure)
    : self_(self),
      options_(options),
      on_failure_(std::move(on_failure)),
      interval_(std::min({options.timeout / 10, options.stall_timeout / 10, 0.5})),
      thread_([this, &store](const std::stop_token& stop) { watch(store, stop); }) {}

void Watchdog::watch(c10d::Store& main_store, const std::stop_token& stop) {
  const Failure silence{1, fmt::format("rank {}: {} has given no sign of life for {:g} s (dist.timeout)",
                                       self_.rank, self_.store_owner(), options_.timeout)};
  c10::intrusive_ptr<c10d::Store> store;  // its own connection, since a call that waits holds one up
  HealthCheck health(self_.size, options_);
  int64_t beats = 0;
  try {
    do {
      // A call to a store whose host has frozen never returns.
      const Deadline deadline(options_.timeout, silence, on_failure_);
      if (!store) store = main_store.clone();
      const std::vector<Heartbeat> all = exchange_heartbeats(*store, self_, {++beats, work_, milestones_});
      if (store->check({kFailureKey})) return end_job(*store, Failure::parse(store->get_to_str(kFailureKey)));
      // Counting intervals, not the clock, leaves out the time in which a whole job is suspended.
      if (const auto fault = health.update(all, interval_)) return end_job(*store, {1, *fault});
    } while (sleep_unless_stopped(stop, interval_));
  } catch (const std::exception& error) {
    end_job(store ? *store : main_store, Failure::of_rank(self_, error));
  }
}

void Watchdog::end_job(c10d::Store& store, Failure failure) {
  const std::lock_guard first_caller(ending_);
  const Deadline deadline(kFarewellSeconds, failure, on_failure_);
  try {
    failure = Failure::parse(store.compareSet(kFailureKey, "", failure.serialize()));
    // The store ends with its host, which gives the others time to read the cause.
    store.add(kInformedKey, 1);
    const auto latest = std::chrono::steady_clock::now() + std::chrono::duration<double>(4 * interval_);
    while (self_.hosts_store() && std::chrono::steady_clock::now() < latest &&
           store.add(kInformedKey, 0) < self_.size) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // The store is gone, which the others find out for themselves.
  }
  on_failure_(failure);
}

}  // namespace frcnn
