#pragma once

namespace frcnn {

// Gives SIGINT, SIGTERM and SIGHUP to `handler`. SIGHUP stays ignored where it is, as under `nohup`.
void handle_stop_signals(void (*handler)(int));

// From here on, the first SIGINT, SIGTERM or SIGHUP only asks training to stop. A second, unless it is
// SIGHUP, ends the process at once. With `among_ranks` a second does nothing, since a rank may get one signal
// both from the terminal and from its launcher.
void catch_stop_signals(bool among_ranks = false);

// The signal that has arrived, or 0.
int stop_signal();

}  // namespace frcnn
