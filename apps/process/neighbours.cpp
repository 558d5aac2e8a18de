#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <ctime>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "apps/process.h"

namespace frcnn {
namespace {

constexpr double kIntervalSeconds = 0.2;

// The time that other processes have spent on these cores, up to a constant.
double foreign_seconds(const cpu_set_t& cores) {
  std::ifstream file("/proc/stat");
  double ticks = 0;
  for (std::string line; std::getline(file, line) && line.starts_with("cpu");) {
    int core = 0;
    double user = 0, nice = 0, system = 0;
    if (line[3] != ' ' && std::istringstream(line.substr(3)) >> core >> user >> nice >> system &&
        CPU_ISSET(core, &cores))
      ticks += user + nice + system;
  }
  return ticks / static_cast<double>(sysconf(_SC_CLK_TCK)) -
         static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

class Watch {
 public:
  explicit Watch(int threads) {
    sched_getaffinity(0, sizeof cores_, &cores_);
    spare_ = std::max(0, CPU_COUNT(&cores_) - threads);
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  }

 private:
  // libgomp reads its settings before `main`, but it also stops spinning while it has more threads than
  // cores. So a team of sleepers, which ends with the thread that has made it, is the switch.
  void run(const std::stop_token& stop) {
    while (await(/*crowding=*/true, stop)) {
      std::thread([&] {
        pthread_setname_np(pthread_self(), "frcnn-yielding");
#pragma omp parallel num_threads(spare_ + 2)
        std::this_thread::yield();
        await(/*crowding=*/false, stop);
      }).join();
    }
  }

  // False once it is to stop.
  bool await(bool crowding, const std::stop_token& stop) {
    for (double before = foreign_seconds(cores_); sleep_unless_stopped(stop, kIntervalSeconds);) {
      const double now = foreign_seconds(cores_);
      const double taken_cores = (now - std::exchange(before, now)) / kIntervalSeconds;
      if ((taken_cores > spare_ + 0.3) == crowding) return true;
    }
    return false;
  }

  cpu_set_t cores_{};
  int spare_ = 0;
  std::jthread thread_;
};

}  // namespace

void yield_to_busy_neighbours(int threads) {
  if (threads > 1) static const Watch watch(threads);
}

}  // namespace frcnn
