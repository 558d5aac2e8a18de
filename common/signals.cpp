#include "common/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace frcnn {
namespace {

std::atomic<int> received_signal = 0;

void on_stop_signal(int number) {
  // A terminal that closes sends SIGHUP, and so does its shell.
  if (received_signal.exchange(number) != 0 && number != SIGHUP) ::_exit(128 + number);
}

void on_rank_stop_signal(int number) { received_signal = number; }

}  // namespace

void handle_stop_signals(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  struct sigaction hangup{};
  ::sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

void catch_stop_signals(bool among_ranks) {
  handle_stop_signals(among_ranks ? on_rank_stop_signal : on_stop_signal);
}

int stop_signal() { return received_signal; }

}  // namespace frcnn
