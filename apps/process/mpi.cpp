#ifdef FRCNN_WITH_MPI
#include <mpi.h>
#endif
#include <unistd.h>

#include <array>

#include "apps/process.h"
#include "common/error.h"
#include "detection/dist/socket.h"

namespace frcnn {

Address store_address_under_mpirun(const RankInfo& self) {
#ifdef FRCNN_WITH_MPI
  // By default, an error in MPI ends the job.
  int threading = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size != self.size) {
    throw InputError(
        "mpirun started {} ranks, but MPI counts {}; use the mpirun of the MPI that frcnn was built with",
        self.size, size);
  }
  struct {
    std::array<char, 256> host;
    int port;
  } address{.port = self.store.port};
  self.store.host.copy(address.host.data(), address.host.size() - 1);
  if (self.store.host.empty()) gethostname(address.host.data(), address.host.size() - 1);
  if (self.rank == 0 && process_variable("MASTER_PORT").empty()) {
    address.port = Socket::listen({self.store.host, 0}).address().port;
  }
  MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  return {address.host.data(), address.port};
#else
  return self.store;
#endif
}

}  // namespace frcnn
