#pragma once

#include <stop_token>

namespace frcnn {

// Gives SIGINT, SIGTERM and SIGHUP to `handler`. SIGHUP stays ignored where it is, as under `nohup`.
void handle_stop_signals(void (*handler)(int));

// From here on, the first SIGINT, SIGTERM or SIGHUP only requests a stop through the returned token. A
// second, unless it is SIGHUP, ends the process at once. With `among_ranks` a second does nothing, since a
// rank may get one signal both from the terminal and from its launcher.
std::stop_token catch_stop_signals(bool among_ranks = false);

// The signal that has arrived, or 0. It is set before the token is.
int stop_signal();

}  // namespace frcnn
