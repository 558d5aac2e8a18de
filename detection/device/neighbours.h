#pragma once

namespace frcnn {

// Between parallel regions OpenMP's threads spin, which is fastest on an idle machine and ruinous on one
// whose cores other processes need. From this call on they sleep instead for as long as fewer than `threads`
// cores are left to them. Their number stays, and so do all results. OMP_WAIT_POLICY and GOMP_SPINCOUNT still
// bound the spin.
void yield_to_busy_neighbours(int threads);

}  // namespace frcnn
