#pragma once

#include "detection/device/fast_paths.h"

namespace c10 {
struct Device;
}

namespace frcnn {

// The device that a call computes on, and what has been learnt about it. The header is free of torch.
class DeviceContext {
 public:
  // `name` is as `parse_device` takes it.
  explicit DeviceContext(const std::string& name, FailedPaths failed = {});

  c10::Device device() const;
  const FailedPaths& failed() const { return failed_; }

 private:
  std::string name_;  // not `auto`
  FailedPaths failed_;
};

}  // namespace frcnn
