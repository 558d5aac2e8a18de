#pragma once

#include <chrono>
#include <functional>
#include <string>

namespace frcnn {

// Records the Stages of all threads while it lives. There is one at a time, and it outlives those threads.
class Trace {
 public:
  // `drain` waits for the device's queued work.
  explicit Trace(std::function<void()> drain);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static bool is_on();

  // In the trace event format that Perfetto opens. A long run keeps its first stages only.
  std::string json() const;
  // A table of all the time in each stage.
  std::string summary() const;
};

enum class Lane { kTraining, kLoader };

// A named stretch of one thread's time, to the next name or the end of the scope. Without a Trace it costs
// one load. With one, a stage of the training lane ends by waiting for the device, so that it gets the
// device's time. A stage inside another counts as part of that one. The names are string literals.
class Stage {
 public:
  explicit Stage(const char* name, Lane lane = Lane::kTraining) : lane_(lane) { next(name); }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

  void next(const char* name);

 private:
  Lane lane_;
  const char* name_ = nullptr;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace frcnn
