#pragma once

#include <cstdint>

#include "detection/config/config.h"

// LibTorch keeps these settings of a GPU for the whole process, so they belong to the program that hosts this
// library. Each holds only while an object here exists, and the last one restores the host's value.

namespace frcnn {

// Float32 is float32: neither cuDNN nor cuBLAS rounds it to TF32.
class WithoutTf32 {
 public:
  WithoutTf32();
  WithoutTf32(const WithoutTf32&) = delete;
  WithoutTf32& operator=(const WithoutTf32&) = delete;
  ~WithoutTf32();
};

// Of several at once, all must want autotuning, and one is enough for deterministic algorithms.
class CudnnSettings {
 public:
  // `autotune` has cuDNN time its algorithms for each new shape; `deterministic` overrules it.
  CudnnSettings(bool autotune, bool deterministic);
  // As `config` says, for a run of this many steps on each canvas.
  CudnnSettings(const Config& config, int64_t steps_per_canvas);
  CudnnSettings(const CudnnSettings&) = delete;
  CudnnSettings& operator=(const CudnnSettings&) = delete;
  ~CudnnSettings() { count(-1); }

 private:
  void count(int change) const;

  bool autotune_;
  bool deterministic_;
};

}  // namespace frcnn
