#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "detection/config/config.h"
#include "detection/dist/failure.h"

namespace c10d {
class Store;
}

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

// Calls `on_failure` once any rank has failed, has fallen silent or holds up the others, wherever the main
// thread is waiting. The first failure that reaches the store is the one that every rank reports.
class Watchdog {
 public:
  Watchdog(const RankInfo& self, const DistOptions& options, c10d::Store& store, FailureHandler on_failure);

  void note_work() { ++work_; }
  void note_milestone() { ++milestones_; }

  // Tells the other ranks through the calling thread's connection, and then calls `on_failure`.
  void end_job(c10d::Store& store, Failure failure);

 private:
  void watch(c10d::Store& main_store, const std::stop_token& stop);

  const RankInfo self_;
  const DistOptions options_;
  const FailureHandler on_failure_;
  const double interval_;  // in seconds
  std::atomic<int64_t> work_ = 0;
  std::atomic<int64_t> milestones_ = 0;
  std::mutex ending_;
  std::jthread thread_;
};

}  // namespace frcnn
