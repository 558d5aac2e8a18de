#pragma once

#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "detection/device/context.h"
#include "detection/device/device.h"

namespace frcnn {

struct BenchSetup {
  Config config;
  DeviceContext context;
  bool loads_weights = false;  // Otherwise they are random, whatever model.weights says.
  bool lists_kernels = false;  // of one more step or inference
};

// Each checks its result, warms up, and returns one row with the median or the percentiles.

// The whole step, on a batch that already lies on the device: the config's largest image, 80 classes, 7
// boxes.
nlohmann::ordered_json bench_train(const BenchSetup& setup);

// The whole step, fed by the loader from the config's dataset. Without `targets_in_workers`, the training
// thread computes the RPN's targets.
nlohmann::ordered_json bench_train_from_files(const BenchSetup& setup, bool targets_in_workers = true);

// From uint8 on the host to boxes on the host.
nlohmann::ordered_json bench_infer(const BenchSetup& setup, int batch);

// The loader alone, on the config's dataset.
nlohmann::ordered_json bench_loader(const BenchSetup& setup);

// Times ROIAlign and the RPN's NMS on the work of an R50-FPN training step at 800 x 1344, after checking
// their results. Returns an array with a row for each job, type and batch size.
nlohmann::json bench_ops(const c10::Device& device, const std::vector<int>& batches);

// ConvNeXt's kernels beside the plain way, after checking both of their passes. Returns an array of rows.
nlohmann::ordered_json bench_convnext(const c10::Device& device, const std::vector<int>& batches);

// Every kernel and copy that `work` runs on a GPU, those of graphs too, in the order in which they start:
// {"name", "start_us", "us", "stream"}. InputError for the CPU.
nlohmann::ordered_json kernel_rows(const std::function<void()>& work, c10::Device device);

struct TimingPlan {
  int warmup_calls;
  int samples;
  int calls_per_sample = 1;
};

// The milliseconds that `call` takes, sorted. It waits for the device before and after each sample.
inline std::vector<double> sorted_times_ms(const TimingPlan& plan, const std::function<void()>& call,
                                           c10::Device device) {
  for (int i = 0; i < plan.warmup_calls; ++i) call();
  std::vector<double> times(plan.samples);
  for (double& time : times) {
    synchronize(device);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < plan.calls_per_sample; ++i) call();
    synchronize(device);
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;
    time = elapsed.count() / plan.calls_per_sample;
  }
  std::ranges::sort(times);
  return times;
}

inline double median(const std::vector<double>& sorted) {
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

// Of a single op.
inline double median_ms(const c10::Device& device, const std::function<void()>& call) {
  const TimingPlan plan = device.is_cpu() ? TimingPlan{1, 7} : TimingPlan{5, 9, 10};
  return std::round(median(sorted_times_ms(plan, call, device)) * 1e3) / 1e3;
}

}  // namespace frcnn
