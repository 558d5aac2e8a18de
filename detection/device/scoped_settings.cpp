#include "detection/device/scoped_settings.h"

#include <ATen/Context.h>

#include <array>
#include <mutex>

namespace frcnn {
namespace {

constexpr int kStepsToRepayAutotuning = 2000;  // It takes seconds for each canvas.
constexpr auto kBackend = at::Float32Backend::CUDA;
constexpr std::array kOps{at::Float32Op::CONV, at::Float32Op::MATMUL};

std::mutex mutex;
int holders = 0;
std::array<at::Float32Precision, kOps.size()> hosts_choice;
bool uses_old_switch = false;

struct {
  int holders = 0;
  int autotuning = 0;
  int deterministic = 0;
  bool host_autotunes = false;
  bool host_is_deterministic = false;
} cudnn;

// LibTorch has an older switch for cuBLAS too, and reading that throws while the two disagree.
bool is_old_switch_on() {
  try {
    return at::globalContext().allowTF32CuBLAS() &&
           at::globalContext().float32MatmulPrecision() == at::Float32MatmulPrecision::HIGH;
  } catch (const c10::Error&) {
    return false;
  }
}

}  // namespace

WithoutTf32::WithoutTf32() {
  const std::lock_guard lock(mutex);
  if (holders++ > 0) return;
  uses_old_switch = is_old_switch_on();
  for (size_t index = 0; index < kOps.size(); ++index) {
    hosts_choice.at(index) = at::globalContext().float32Precision(kBackend, kOps.at(index));
    at::globalContext().setFloat32Precision(kBackend, kOps.at(index), at::Float32Precision::IEEE);
  }
  if (uses_old_switch) at::globalContext().setAllowTF32CuBLAS(false);
}

WithoutTf32::~WithoutTf32() {
  const std::lock_guard lock(mutex);
  if (--holders > 0) return;
  if (uses_old_switch) at::globalContext().setAllowTF32CuBLAS(true);
  for (size_t index = 0; index < kOps.size(); ++index)
    at::globalContext().setFloat32Precision(kBackend, kOps[index], hosts_choice[index]);
}

CudnnSettings::CudnnSettings(bool autotune, bool deterministic)
    : autotune_(autotune && !deterministic), deterministic_(deterministic) {
  count(1);
}

CudnnSettings::CudnnSettings(const Config& config, int64_t steps_per_canvas)
    : CudnnSettings(config.gpu.autotune == When::kAuto ? steps_per_canvas >= kStepsToRepayAutotuning
                                                       : config.gpu.autotune == When::kAlways,
                    config.train.deterministic) {}

void CudnnSettings::count(int change) const {
  const std::lock_guard lock(mutex);
  at::Context& context = at::globalContext();
  if (cudnn.holders == 0) cudnn = {0, 0, 0, context.benchmarkCuDNN(), context.deterministicCuDNN()};
  cudnn.holders += change;
  cudnn.autotuning += autotune_ ? change : 0;
  cudnn.deterministic += deterministic_ ? change : 0;
  context.setBenchmarkCuDNN(cudnn.holders > 0 ? cudnn.autotuning == cudnn.holders : cudnn.host_autotunes);
  context.setDeterministicCuDNN(cudnn.holders > 0 ? cudnn.deterministic > 0 : cudnn.host_is_deterministic);
}

}  // namespace frcnn
