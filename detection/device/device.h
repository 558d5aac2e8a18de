#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>
#include <c10/core/Stream.h>

#include <functional>
#include <string>

#include "detection/config/config.h"

namespace frcnn {

struct Gpus {
  int count = 0;
  std::string obstacle;    // why there are none, with the remedy if the machine has one
  bool is_wasted = false;  // The machine has a GPU that this process cannot use.
};
Gpus find_gpus();

// auto, cpu, cuda or cuda:N. InputError if there is no such device. Warns if `auto` has to pass a GPU over.
c10::Device parse_device(const std::string& name);

// The type that the layers compute in.
c10::ScalarType compute_type(Precision precision, c10::Device device);

c10::Stream current_stream(c10::Device device);
c10::Stream side_stream(c10::Device device);  // on the CPU, the only stream
void synchronize(c10::Device device);

// The memory that LibTorch holds on a GPU, in bytes; zero for the CPU.
struct MemoryUse {
  size_t in_tensors = 0;
  size_t peak_in_tensors = 0;
  size_t peak_reserved = 0;
};
MemoryUse memory_use(c10::Device device);
void reset_memory_peaks(c10::Device device);

// Waits for the current GPU, and gives the memory that no tensor or graph holds back to the driver.
void free_cached_memory();

// Also what cuBLAS holds for each stream that has used it. No graph may exist.
void free_library_workspaces(c10::Device gpu);

bool is_out_of_memory(const std::exception& error);

// Runs `work`. Where memory runs out, it throws a RunError of one line that ends in `remedy`.
void explain_lack_of_memory(std::string_view remedy, const std::function<void()>& work);

std::string first_line_of(const std::exception& error);

// Whether the current stream is in a capture that can no longer succeed.
bool capture_has_failed();

// After an error that has been dealt with, which LibTorch would otherwise report at its next launch.
void clear_last_error();

}  // namespace frcnn
