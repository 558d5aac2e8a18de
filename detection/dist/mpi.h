#pragma once

#include <memory>

#include "detection/dist/communicator.h"
#include "detection/dist/rank_info.h"

namespace frcnn {

// Whether mpirun started this rank, and the build has MPI. The other functions are for that case alone, and
// for the main thread.
bool uses_mpi(const RankInfo& self);

void start_mpi(const RankInfo& self);
void finish_mpi();

Address broadcast_with_mpi(const Address& address);  // rank 0's

std::unique_ptr<Communicator> make_mpi_communicator();  // for float32 and float64 on the CPU

}  // namespace frcnn
