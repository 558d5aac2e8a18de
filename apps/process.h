#pragma once

#include "common/parallel.h"
#include "detection/dist/failure.h"

// What the libraries leave to the program: settings of the whole process, and starting and ending ranks.

namespace frcnn {

// Sets up threads, the allocator and fp32 arithmetic for running models on this many cores.
void tune_process(int cores = usable_cores());

// Before the first tensor. It speeds inference up, but raises the peak memory of training by a fifth.
void prefer_huge_pages();

// Runs this process's own command line as `ranks` ranks, and returns their exit status or throws the error
// that ended them. The first SIGINT or SIGTERM is passed on, and a second kills the ranks. No rank outlives
// this call or this process, or the first rank to end by more than `timeout` seconds.
int launch_ranks(int ranks, double timeout);

// A rank's FailureHandler. It prints the message, or hands it to `launch_ranks`, which prints it once for all
// ranks. No destructor runs, since one might wait for a collective that will never finish.
[[noreturn]] void exit_with(const Failure& failure);

// mpirun's variables do not say where rank 0 runs. So rank 0 chooses the store's address, where MASTER_ADDR
// and MASTER_PORT leave it open, and tells the others in one broadcast. That is all that MPI is used for. A
// build without MPI returns `self.store`.
Address store_address_under_mpirun(const RankInfo& self);

// Between parallel regions OpenMP's threads spin, which is fastest on an idle machine and ruinous on one
// whose cores other processes need. From this call on they sleep instead for as long as fewer than `threads`
// cores are left to them. Their number stays, and so do all results. OMP_WAIT_POLICY and GOMP_SPINCOUNT still
// bound the spin.
void yield_to_busy_neighbours(int threads);

}  // namespace frcnn
