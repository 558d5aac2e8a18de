#pragma once

#include <fmt/core.h>

#include <map>
#include <set>
#include <string>

namespace frcnn {

inline std::string frame_stem(const std::string& video, size_t frame) {
  return fmt::format("{}_{:06}", video, frame);
}

// Numbers equal names: a, a-2, a-3.
class DistinctNames {
 public:
  std::string first_free(const std::string& wanted, const auto& is_taken) {
    std::string name = wanted;
    while (is_taken(name)) name = fmt::format("{}-{}", wanted, 2 + numbers_[wanted]++);
    return name;
  }

  // One that no earlier call has taken with the same ending.
  std::string take(const std::string& wanted, const std::string& ending = "") {
    return first_free(wanted, [&](const std::string& name) { return !taken_.insert(name + ending).second; });
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> numbers_;
};

}  // namespace frcnn
