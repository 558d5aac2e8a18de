#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {

void max_pool_forward(const MaxPoolJob& job, Queue& /*queue*/) {
  with_type(job.pool.type, [&]<typename T>(T) {
    run_tasks(job.pool.roi_count, [&](int roi) {
      for (int bin = 0; bin < job.pool.bins_y * job.pool.bins_x; ++bin) pool_maxima<T>(job, roi, bin, {0, 1});
    });
  });
}

void max_pool_backward(const MaxPoolJob& job, Queue& /*queue*/) {
  with_type(job.pool.type, [&]<typename T>(T) {
    for (int map = 0; map < job.pool.pooled_maps; ++map) {
      const MapView& view = job.pool.maps[map];
      run_tasks(int64_t{job.pool.images} * view.height, [&](int row) {
        std::vector<SumOf<T>> sums(static_cast<size_t>(view.width) * job.pool.channels);
        unpool_row<T>(job, map, row, {0, 1}, sums.data());
      });
    }
  });
}

}  // namespace frcnn::cpu
