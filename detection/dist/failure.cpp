#include "detection/dist/failure.h"

#include <c10/util/Exception.h>

#include <filesystem>

#include "common/error.h"
#include "common/parallel.h"
#include "common/text.h"

namespace frcnn {

Failure Failure::of(const std::exception& error) {
  if (const auto* file_error = dynamic_cast<const std::filesystem::filesystem_error*>(&error)) {
    return {2, fmt::format("{}: {}", file_error->path1().string(), file_error->code().message())};
  }
  if (dynamic_cast<const InputError*>(&error) != nullptr) return {2, std::string(message_of(error))};
  if (lacks_host_memory(error)) return {1, "out of memory; free some, or raise this process's limit"};
  return {1, std::string(message_of(error))};
}

Failure Failure::of_rank(const RankInfo& self, const std::exception& error) {
  Failure failure = of(error);
  if (dynamic_cast<const c10::DistError*>(&error) != nullptr) {  // The store is all that we use of c10d.
    failure.message = fmt::format("lost the connection to {} at {}:{}", self.store_owner(), self.store.host,
                                  self.store.port);
  }
  return {failure.status, fmt::format("rank {}: {}", self.rank, failure.message)};
}

Deadline::Deadline(double seconds, const Failure& failure, const FailureHandler& on_failure)
    : thread_([=](const std::stop_token& stop) {
        constexpr int kSleeps = 20;  // A suspension of any length uses up only one.
        for (int sleep = 0; sleep < kSleeps; ++sleep) {
          if (!sleep_unless_stopped(stop, seconds / kSleeps)) return;
        }
        on_failure(failure);
      }) {}

Deadline deadline_to_join(const RankInfo& self, double timeout, const FailureHandler& on_failure) {
  constexpr double kGraceSeconds = 3;  // lets rank 0 speak first, since it knows who is missing
  const std::string message = fmt::format(
      "rank {}: rank 0 did not gather the ranks within {:g} s (dist.timeout)", self.rank, timeout);
  return {timeout + kGraceSeconds, {1, message}, on_failure};
}

}  // namespace frcnn
