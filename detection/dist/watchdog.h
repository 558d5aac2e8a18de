#pragma once

#include <atomic>
#include <optional>
#include <thread>
#include <vector>

#include "detection/config/config.h"
#include "detection/dist/failure.h"
#include "detection/dist/store.h"

namespace frcnn {

// What a rank keeps telling the others.
struct Heartbeat {
  int64_t beats = 0;       // rises while the process runs
  int64_t work = 0;        // rises while its main thread gets on
  int64_t milestones = 0;  // passed so far, of the points that all ranks pass in the same order
};

// Judges a job by its ranks' heartbeats.
class HealthCheck {
 public:
  HealthCheck(int ranks, const DistOptions& options);

  // What is wrong, given the heartbeats `seconds` after the previous ones.
  std::optional<std::string> update(const std::vector<Heartbeat>& heartbeats, double seconds);

 private:
  DistOptions options_;
  std::vector<Heartbeat> previous_;
  std::vector<double> silent_seconds_;
  double stalled_seconds_ = 0;
};

// Ends this process once any rank has failed, has fallen silent or holds up the others, wherever the main
// thread is waiting. The first failure that reaches the store is the one that every rank reports.
class Watchdog {
 public:
  Watchdog(const RankInfo& self, const DistOptions& options, const Store& store);

  void note_work() { ++work_; }
  void note_milestone() { ++milestones_; }

  [[noreturn]] void end_job(const Failure& failure);

 private:
  void exchange_heartbeats(const std::stop_token& stop);
  void watch_store(const std::stop_token& stop);
  [[noreturn]] void leave_with(Failure failure);

  const RankInfo self_;
  const DistOptions options_;
  const double interval_;  // in seconds
  Store store_;
  std::atomic<int64_t> beats_ = 0;
  std::atomic<int64_t> work_ = 0;
  std::atomic<int64_t> milestones_ = 0;
  // Two threads, since a call to a store whose host has stopped never returns. The second ends first.
  std::jthread store_watcher_;
  std::jthread heart_;
};

}  // namespace frcnn
