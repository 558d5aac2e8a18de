#ifdef FRCNN_WITH_NCCL
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <nccl.h>
#endif

#include "common/error.h"
#include "detection/dist/world.h"

namespace frcnn {

#ifdef FRCNN_WITH_NCCL

namespace {

void check(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw RunError("NCCL failed: {} ({}); NCCL_DEBUG=INFO tells more", ncclGetErrorString(status),
                 ncclGetLastError(nullptr));
}

ncclDataType_t nccl_type(at::ScalarType type) {
  if (type == at::kFloat) return ncclFloat32;
  if (type == at::kDouble) return ncclFloat64;
  if (type == at::kBFloat16) return ncclBfloat16;
  throw RunError("a tensor of {} cannot be summed over ranks", c10::toString(type));
}

class NcclCommunicator : public Communicator {
 public:
  NcclCommunicator(const RankInfo& self, const ncclUniqueId& id) {
    check(ncclCommInitRank(&handle_, self.size, id, self.rank));
  }

  const char* name() const override { return "NCCL"; }

  void sum(const at::Tensor& tensor) override {
    check(ncclAllReduce(tensor.data_ptr(), tensor.data_ptr(), tensor.numel(), nccl_type(tensor.scalar_type()),
                        ncclSum, handle_, c10::cuda::getCurrentCUDAStream(tensor.device().index())));
  }

  void close() override {
    c10::cuda::device_synchronize();
    check(ncclCommDestroy(handle_));
  }

 private:
  ncclComm_t handle_ = nullptr;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(World& world, int gpu) {
  c10::cuda::set_device(static_cast<c10::DeviceIndex>(gpu), /*force=*/true);
  ncclUniqueId id{};
  if (world.leads()) check(ncclGetUniqueId(&id));
  world.broadcast({id.internal, sizeof id.internal}).copy(id.internal, sizeof id.internal);
  return std::make_unique<NcclCommunicator>(world.self(), id);
}

#else

std::unique_ptr<Communicator> make_nccl_communicator(World& /*world*/, int /*gpu*/) {
  throw InputError("this build has no NCCL, which several GPUs need; install it and build again");
}

#endif

}  // namespace frcnn
