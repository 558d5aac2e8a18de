#pragma once

#include <cstddef>
#include <functional>

namespace frcnn {

// The cores that this process may use: its affinity mask, capped by a container's CPU quota.
int usable_cores();

// Calls `body(i)` for each i below `count`, on all usable cores. Once a call throws no new ones begin, and
// the exception of the lowest index is rethrown.
void parallel_for_each(size_t count, const std::function<void(size_t)>& body);

}  // namespace frcnn
