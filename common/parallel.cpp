#include "common/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <fstream>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "common/text.h"

namespace frcnn {

namespace {

// In whole cores, or 0 for none. Without one, version 2 writes "max" and version 1 writes -1.
int64_t quota_of(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? (quota + period - 1) / period : 0;
}

}  // namespace

int quota_cores(const fs::path& root) {
  int64_t cores = std::numeric_limits<int>::max();
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const std::vector<std::string> fields = split(line, ':');  // number, controllers, path
    if (fields.size() < 3 || !(fields[1].empty() || std::ranges::count(split(fields[1], ','), "cpu") > 0))
      continue;
    // A container may see its own group at the top, under a path that names it as the host does.
    fs::path group = root / "sys/fs/cgroup" / (fields[1].empty() ? "" : "cpu");
    for (const std::string& name : split(fields[2], '/')) {
      group /= name;
      if (const int64_t quota = quota_of(group); quota > 0) cores = std::min(cores, quota);
    }
  }
  return static_cast<int>(cores);
}

int usable_cores() {
  static const int quota = quota_cores("/");
  cpu_set_t mask;
  const int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                        ? CPU_COUNT(&mask)
                        : static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(cores, 1, quota);
}

void parallel_for_each(size_t count, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr error;
  size_t error_index = count;
  const auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        body(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index > error_index) return;
        error_index = index;
        error = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> threads(std::clamp<size_t>(count, 1, usable_cores()) - 1);
    for (std::jthread& thread : threads) thread = std::jthread(work);
    work();
  }
  if (error) std::rethrow_exception(error);
}

bool sleep_unless_stopped(const std::stop_token& stop, double seconds) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, std::chrono::duration<double>(seconds),
                                         [] { return false; });
  return !stop.stop_requested();
}

}  // namespace frcnn
