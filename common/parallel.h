#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>

#include "common/files.h"

namespace frcnn {

// The cores that this process may use: its affinity mask, capped by a container's CPU quota.
int usable_cores();

// The tightest CPU quota of this process's control groups, of version 1 or 2, in the file system at `root`.
// The largest int if there is none.
int quota_cores(const fs::path& root);

// Calls `body(i)` for each i below `count`, on all usable cores. Once a call throws no new ones begin, and
// the exception of the lowest index is rethrown.
void parallel_for_each(size_t count, const std::function<void(size_t)>& body);

// Sleeps, and returns false as soon as a stop is requested.
bool sleep_unless_stopped(const std::stop_token& stop, double seconds);

}  // namespace frcnn
