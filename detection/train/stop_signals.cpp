#include "detection/train/stop_signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace frcnn {
namespace {

std::atomic<int> received_signal = 0;

void on_stop_signal(int number) {
  if (received_signal.exchange(number) != 0) ::_exit(128 + number);
}

void on_rank_stop_signal(int number) { received_signal = number; }

}  // namespace

void catch_stop_signals(bool among_ranks) {
  struct sigaction action{};
  action.sa_handler = among_ranks ? on_rank_stop_signal : on_stop_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
}

int stop_signal() { return received_signal; }

}  // namespace frcnn
