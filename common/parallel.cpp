#include "common/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

namespace frcnn {

int usable_cores() {
  cpu_set_t mask;
  int cores = sched_getaffinity(0, sizeof(mask), &mask) == 0
                  ? CPU_COUNT(&mask)
                  : static_cast<int>(std::thread::hardware_concurrency());
  int64_t quota = 0;
  int64_t period = 0;
  // Without a quota the file begins with "max", which does not parse.
  if (std::ifstream file("/sys/fs/cgroup/cpu.max"); file >> quota >> period && period > 0) {
    cores = static_cast<int>(std::min<int64_t>(cores, (quota + period - 1) / period));
  }
  return std::max(cores, 1);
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

}  // namespace frcnn
