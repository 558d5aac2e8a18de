#include "detection/train/stop_signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

#include "common/signals.h"

namespace frcnn {
namespace {

std::atomic<int> received_signal = 0;

void on_stop_signal(int number) {
  // A terminal that closes sends SIGHUP, and so does its shell.
  if (received_signal.exchange(number) != 0 && number != SIGHUP) ::_exit(128 + number);
}

void on_rank_stop_signal(int number) { received_signal = number; }

}  // namespace

void catch_stop_signals(bool among_ranks) {
  handle_stop_signals(among_ranks ? on_rank_stop_signal : on_stop_signal);
}

int stop_signal() { return received_signal; }

}  // namespace frcnn
