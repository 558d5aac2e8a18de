#pragma once

namespace frcnn {

// From here on, the first SIGINT or SIGTERM only asks training to stop; a second ends the process at once.
void catch_stop_signals();

// The signal that has arrived, or 0.
int stop_signal();

}  // namespace frcnn
