#pragma once

#include <exception>
#include <string>
#include <thread>

namespace frcnn {

// Why a job ends early.
struct Failure {
  int status = 1;  // the exit status: 1, or 2 for wrong input
  std::string message;

  static Failure of_rank(int rank, const std::exception& error);
  static Failure parse(const std::string& text);
  std::string serialize() const { return std::to_string(status) + message; }
};

// Where the ranks of `launch_ranks` leave their Failure for it to print.
constexpr const char* kLauncherFailureKey = "launcher_failure";

// Prints the message, if there is one, and ends the process from any thread. No destructor runs, since one
// might wait for a collective that will never finish.
[[noreturn]] void exit_with(const Failure& failure);

// Ends the process unless it is destroyed within `seconds`.
class Deadline {
 public:
  Deadline(double seconds, Failure failure);

 private:
  std::jthread thread_;
};

// Sleeps, and returns false as soon as a stop is requested.
bool sleep_unless_stopped(const std::stop_token& stop, double seconds);

}  // namespace frcnn
