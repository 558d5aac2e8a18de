#include "detection/dist/failure.h"

#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/dist/muted_log.h"

namespace frcnn {

Failure Failure::of_rank(int rank, const std::exception& error) {
  if (const auto* file_error = dynamic_cast<const std::filesystem::filesystem_error*>(&error)) {
    return {2,
            fmt::format("rank {}: {}: {}", rank, file_error->path1().string(), file_error->code().message())};
  }
  return {dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1,
          fmt::format("rank {}: {}", rank, message_of(error))};
}

Failure Failure::parse(const std::string& text) { return {text.starts_with('2') ? 2 : 1, text.substr(1)}; }

void exit_with(const Failure& failure) {
  static std::mutex first_caller;
  first_caller.lock();
  MutedLog::lift();
  set_status_line("");
  if (!failure.message.empty()) log_info("error: {}", failure.message);
  std::_Exit(failure.status);
}

Deadline::Deadline(double seconds, Failure failure)
    : thread_([seconds, failure = std::move(failure)](const std::stop_token& stop) {
        if (sleep_unless_stopped(stop, seconds)) exit_with(failure);
      }) {}

bool sleep_unless_stopped(const std::stop_token& stop, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                         [] { return false; });
  return !stop.stop_requested();
}

}  // namespace frcnn
