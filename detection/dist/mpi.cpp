#include "detection/dist/mpi.h"

#include "common/error.h"

#ifdef FRCNN_WITH_MPI

#include <ATen/core/Tensor.h>
#include <mpi.h>

#include <array>

namespace frcnn {
namespace {

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING + 1> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw RunError("MPI failed: {}", text.data());
}

class MpiCommunicator : public Communicator {
 public:
  const char* name() const override { return "MPI"; }

  void sum(const at::Tensor& tensor) override {
    constexpr int64_t kLargestCount = 1 << 30;  // MPI counts in an int.
    for (const at::Tensor& part : tensor.view(-1).split(kLargestCount)) {
      check(MPI_Allreduce(MPI_IN_PLACE, part.data_ptr(), static_cast<int>(part.numel()),
                          part.scalar_type() == at::kDouble ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD));
    }
  }
};

}  // namespace

bool uses_mpi(const RankInfo& self) { return self.launcher == Launcher::kMpirun; }

void start_mpi(const RankInfo& self) {
  int threading = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading));
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
  int size = 0;
  check(MPI_Comm_size(MPI_COMM_WORLD, &size));
  if (size != self.size) {
    throw InputError(
        "mpirun started {} ranks, but MPI counts {}; use the mpirun of the MPI that frcnn was built with",
        self.size, size);
  }
}

void finish_mpi() { check(MPI_Finalize()); }

Address broadcast_with_mpi(const Address& address) {
  struct {
    std::array<char, 256> host;
    int port;
  } message{.port = address.port};
  address.host.copy(message.host.data(), message.host.size() - 1);
  check(MPI_Bcast(&message, sizeof message, MPI_BYTE, 0, MPI_COMM_WORLD));
  return {message.host.data(), message.port};
}

std::unique_ptr<Communicator> make_mpi_communicator() { return std::make_unique<MpiCommunicator>(); }

}  // namespace frcnn

#else

namespace frcnn {
namespace {

[[noreturn]] void lacks_mpi() { throw RunError("this build has no MPI"); }

}  // namespace

bool uses_mpi(const RankInfo& /*self*/) { return false; }
void start_mpi(const RankInfo& /*self*/) { lacks_mpi(); }
void finish_mpi() { lacks_mpi(); }
Address broadcast_with_mpi(const Address& /*address*/) { lacks_mpi(); }
std::unique_ptr<Communicator> make_mpi_communicator() { lacks_mpi(); }

}  // namespace frcnn

#endif
