#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {

void rotated_ious(const RotatedIouJob& job, Queue& /*queue*/) {
  constexpr int kPairsInATask = 8192;
  if (job.pairs() == 0) return;
  run_ranges(int64_t{job.groups} * job.rows, divide_up(kPairsInATask, job.columns),
             [&](int64_t begin, int64_t end) {
               for (int64_t row = begin; row < end; ++row) {
                 for (int column = 0; column < job.columns; ++column) job.write(row, column);
               }
             });
}

}  // namespace frcnn::cpu
