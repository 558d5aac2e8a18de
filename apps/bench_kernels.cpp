#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>

#include "apps/bench.h"
#include "common/error.h"

namespace frcnn {

nlohmann::ordered_json kernel_rows(const std::function<void()>& work, c10::Device device) {
  namespace profiler = torch::autograd::profiler;
  if (device.is_cpu()) throw InputError("--kernels needs a GPU; `train --profile` works on the CPU too");
  const profiler::ProfilerConfig config(profiler::ProfilerState::KINETO);
  const std::set activities{profiler::ActivityType::CUDA};
  profiler::prepareProfiler(config, activities);
  work();  // The first launches under the profiler are slow.
  synchronize(device);
  profiler::enableProfiler(config, activities);
  work();
  synchronize(device);
  std::vector<profiler::KinetoEvent> events = profiler::disableProfiler()->events();

  std::erase_if(events, [](const auto& event) { return event.deviceType() != c10::kCUDA; });
  if (events.empty()) throw RunError("the profiler saw no kernel; the driver may forbid CUPTI's tracing");
  std::ranges::sort(events, {}, &profiler::KinetoEvent::startNs);
  auto rows = nlohmann::ordered_json::array();
  for (const profiler::KinetoEvent& event : events) {
    rows.push_back({{"name", event.name()},
                    {"start_us", static_cast<double>(event.startNs() - events.front().startNs()) / 1e3},
                    {"us", static_cast<double>(event.durationNs()) / 1e3},
                    {"stream", event.deviceResourceId()}});
  }
  return rows;
}

}  // namespace frcnn
