#pragma once

#include <string_view>

#include "common/error.h"

namespace frcnn {

// For options that check themselves. NaN fails.
inline void require_between(std::string_view key, double value, double lowest, double highest) {
  if (value >= lowest && value <= highest) return;
  throw InputError("{} is {:g}, but must be from {:g} to {:g}", key, value, lowest, highest);
}

template <typename Values>
void require_list(std::string_view key, const Values& values, size_t fewest, size_t most, double lowest,
                  double highest) {
  if (values.size() < fewest || values.size() > most) {
    throw InputError("{} has {} values, but needs {}", key, values.size(),
                     fewest == most ? std::to_string(most) : fmt::format("{} to {}", fewest, most));
  }
  for (const double value : values)
    require_between(fmt::format("a value of {}", key), value, lowest, highest);
}

}  // namespace frcnn
