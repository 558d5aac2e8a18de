#pragma once

#include <exception>
#include <functional>
#include <string>
#include <thread>

#include "detection/dist/rank_info.h"

namespace frcnn {

// Why a job ends early.
struct Failure {
  int status = 1;  // the exit status: 1, or 2 for wrong input
  std::string message;

  static Failure of(const std::exception& error);
  static Failure of_rank(const RankInfo& self, const std::exception& error);
  static Failure parse(const std::string& text) { return {text.starts_with('2') ? 2 : 1, text.substr(1)}; }
  std::string serialize() const { return std::to_string(status) + message; }
};

// How a program ends a rank whose job has failed. It is called from any thread and has to end the process,
// because the main thread may be inside a collective that will never finish.
using FailureHandler = std::function<void(const Failure&)>;

// Reports `failure` unless it is destroyed within `seconds`. Time in which the process is suspended does not
// count.
class Deadline {
 public:
  Deadline(double seconds, const Failure& failure, const FailureHandler& on_failure);

 private:
  std::jthread thread_;
};

// For a rank that waits for the job to begin.
Deadline deadline_to_join(const RankInfo& self, double timeout, const FailureHandler& on_failure);

}  // namespace frcnn
