#pragma once

namespace frcnn {

// Gives SIGINT, SIGTERM and SIGHUP to `handler`. SIGHUP stays ignored where it is, as under `nohup`.
void handle_stop_signals(void (*handler)(int));

}  // namespace frcnn
