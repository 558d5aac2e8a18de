#include "apps/signals.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

namespace frcnn {
namespace {

std::atomic<int> received_signal = 0;
std::atomic<bool> second_signal_exits = true;
sem_t arrival;

void on_stop_signal(int number) {
  const bool is_second = received_signal.exchange(number) != 0;
  // A terminal that closes sends SIGHUP, and so does its shell.
  if (is_second && second_signal_exits && number != SIGHUP) ::_exit(128 + number);
  sem_post(&arrival);
}

// Requesting a stop runs callbacks, which a signal handler must not. So the handler wakes a thread for it.
std::stop_token relay_arrival() {
  sem_init(&arrival, /*pshared=*/0, /*value=*/0);
  std::stop_source source;
  std::thread([source]() mutable {
    while (received_signal == 0) sem_wait(&arrival);
    source.request_stop();
  }).detach();
  return source.get_token();
}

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

std::stop_token catch_stop_signals(bool among_ranks) {
  static const std::stop_token token = relay_arrival();
  second_signal_exits = !among_ranks;
  handle_stop_signals(on_stop_signal);
  return token;
}

int stop_signal() { return received_signal; }

}  // namespace frcnn
