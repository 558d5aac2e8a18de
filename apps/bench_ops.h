#pragma once

#include <c10/core/Device.h>
#include <nlohmann/json_fwd.hpp>

#include <vector>

namespace frcnn {

// Times ROIAlign and the RPN's NMS on the work of an R50-FPN training step at 800 x 1344, after checking
// their results. Returns an array with a row for each job, type and batch size.
nlohmann::json bench_ops(const c10::Device& device, const std::vector<int>& batches);

}  // namespace frcnn
