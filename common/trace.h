#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace frcnn {

// Records the Stages of the thread that makes and destroys it, and of the threads that join it, which it
// outlives. Other threads are not affected, so each training in a process can have its own.
class Trace {
 public:
  // `drain` waits for the device's queued work.
  explicit Trace(std::function<void()> drain);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static Trace* current();  // the calling thread's, or null
  static bool is_on() { return current() != nullptr; }
  static void join(Trace* trace);  // for the rest of the calling thread's life; null is allowed

  // In the trace event format that Perfetto opens. A long run keeps its first stages only.
  std::string json() const;
  // A table of all the time in each stage.
  std::string summary() const;

 private:
  friend class Stage;
  struct Recording;
  std::unique_ptr<Recording> recording_;
};

enum class Lane { kTraining, kLoader };

// A named stretch of one thread's time, to the end of the scope. Without a Trace it costs
// one load. With one, a stage of the training lane ends by waiting for the device, so that it gets the
// device's time. A stage inside another counts as part of that one. The names are string literals.
class Stage {
 public:
  explicit Stage(const char* name, Lane lane = Lane::kTraining);
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage();

 private:
  Lane lane_;
  const char* name_ = nullptr;  // null unless it is recorded
  std::chrono::steady_clock::time_point start_;
};

}  // namespace frcnn
