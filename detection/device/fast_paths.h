#pragma once

#include <array>
#include <atomic>
#include <exception>
#include <memory>
#include <string>

// What a GPU can do in a faster way or a plain one. A config may turn each off.

namespace frcnn {

enum class FastPath { kFusedConvolutions, kBlockedStem, kFusedConvNext, kGraphs };

inline constexpr std::array kFastPaths{FastPath::kFusedConvolutions, FastPath::kBlockedStem,
                                       FastPath::kFusedConvNext, FastPath::kGraphs};

std::string name_of(FastPath path);
std::string key_of(FastPath path);  // that turns it off

// The fast paths that have been given up. Copies share one record, which any thread may use.
class FailedPaths {
 public:
  bool has(FastPath path) const;

  // Warns, the first time. `reason` continues "since".
  void give_up(FastPath path, const std::string& reason) const;

  // For a handler around a fast path's call. Gives the path up if the plain one may do better, and otherwise
  // throws `error` again: when memory has run out, or the capture around the call has failed.
  void give_up_or_rethrow(FastPath path, const std::exception& error, bool is_on_gpu) const;

 private:
  using Flags = std::array<std::atomic<bool>, kFastPaths.size()>;
  std::shared_ptr<Flags> flags_ = std::make_shared<Flags>();
};

}  // namespace frcnn
