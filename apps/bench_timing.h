#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace frcnn {

struct TimingPlan {
  int warmup_calls;
  int samples;
  int calls_per_sample = 1;
};

// The milliseconds that `call` takes, sorted. `drain` waits for queued work, before and after each sample.
inline std::vector<double> sorted_times_ms(const TimingPlan& plan, const std::function<void()>& call,
                                           const std::function<void()>& drain) {
  for (int i = 0; i < plan.warmup_calls; ++i) call();
  std::vector<double> times(plan.samples);
  for (double& time : times) {
    drain();
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < plan.calls_per_sample; ++i) call();
    drain();
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    time = elapsed.count() / plan.calls_per_sample;
  }
  std::ranges::sort(times);
  return times;
}

inline double median(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

}  // namespace frcnn
