#pragma once

#include <fmt/core.h>

#include <cstring>
#include <stdexcept>

namespace frcnn {

// The call, the config or the data is wrong: exit status 2. The message names the file, key or value, and
// the remedy.
class InputError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// The input was fine but the work failed, as on a full disk: exit status 1.
class RunError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit RunError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// As C++, LibTorch and OpenCV report it.
inline bool lacks_host_memory(const std::exception& error) {
  const auto says = [&](const char* words) { return std::strstr(error.what(), words) != nullptr; };
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr || says("can't allocate memory") ||
         says("Insufficient memory");
}

}  // namespace frcnn
