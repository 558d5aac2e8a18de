// Reads pairs of RotatedBox from its input. Writes their IoUs on the CPU, and then those of the emulated CUDA
// kernel, for tests/cli/test_rotated_score.py to compare with shapely's.

#include <cstdio>
#include <vector>

#include "ops/op_call.h"
#include "tests/ops/emulator/emulator.h"

// NOLINTNEXTLINE(bugprone-exception-escape): an uncaught error fails the test that runs this, as it should.
int main() {
  using namespace frcnn;
  std::vector<RotatedBox> first, second;
  for (std::array<RotatedBox, 2> pair; std::fread(pair.data(), sizeof(pair), 1, stdin) == 1;) {
    first.push_back(pair[0]);
    second.push_back(pair[1]);
  }
  std::vector<float> ious(first.size());
  const RotatedIouJob job{static_cast<int>(ious.size()), 1, 1, first.data(), second.data(), ious.data()};
  OpCall queue("rotated_ious", at::kCPU);
  for (const Kernels* kernels : {&cpu::kKernels, &emulator::kernels()}) {
    std::ranges::fill(ious, -1);
    kernels->rotated_ious(job, queue);
    if (std::fwrite(ious.data(), sizeof(float), ious.size(), stdout) != ious.size()) return 1;
  }
}
