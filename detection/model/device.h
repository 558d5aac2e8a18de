#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/core/Stream.h>

#include <string>

#include "detection/config/config.h"

namespace frcnn {

// auto, cpu, cuda or cuda:N. InputError if there is no such device.
c10::Device parse_device(const std::string& name);

// The type that the layers compute in.
c10::ScalarType compute_type(Precision precision, c10::Device device);

c10::Stream current_stream(c10::Device device);
c10::Stream side_stream(c10::Device device);  // on the CPU, the only stream
void synchronize(c10::Device device);

// The most memory that LibTorch has held on a GPU since the last call; 0 for the CPU.
size_t take_peak_reserved_bytes(c10::Device device);

}  // namespace frcnn
