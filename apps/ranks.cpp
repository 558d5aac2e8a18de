#include "apps/ranks.h"

#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/Logging.h>

#include <csignal>
#include <cstdlib>

#include "apps/process.h"
#include "common/error.h"
#include "common/require.h"
#include "detection/device/device.h"

namespace frcnn {
namespace {

constexpr int kMostLocalRanks = 64;

std::string device_of_rank(const RankRequest& request, const RankInfo& self) {
  const std::string& name = request.device;
  if (name != "auto" && name != "cuda") return name;
  // Who asks for GPUs must not get the CPU unawares.
  if (parse_device(request.gpus > 0 ? "cuda" : name).is_cpu()) return "cpu";
  const int gpus = c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount();
  // A launcher may show each rank only its own GPU.
  if (gpus == 1 && self.launcher != Launcher::kFrcnn) return "cuda:0";
  if (self.local_size > gpus) {
    throw InputError("this machine has {} ranks, but {} GPUs; start fewer, or share one with --device cuda:0",
                     self.local_size, gpus);
  }
  return fmt::format("cuda:{}", self.local_rank);
}

void configure_store() {
  // c10d logs a stack dump with each error that it throws.
  if (process_variable("TORCH_CPP_LOG_LEVEL").empty()) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
  std::signal(SIGPIPE, SIG_IGN);  // Its server writes to the sockets of ranks that may have died.
}

// Sets those of NCCL's environment variables that the user has not, so it comes before any thread starts.
void configure_nccl(const RankRequest& request, const RankInfo& self) {
  const auto set_default = [](const char* name, const std::string& value) { setenv(name, value.c_str(), 0); };
  if (self.on_one_machine()) set_default("NCCL_SOCKET_IFNAME", "lo");
  // Registering a buffer waits for the other ranks within the capture, which may have failed on one of them.
  set_default("NCCL_GRAPH_REGISTER", "0");
  if (self.local_size == 1 || !request.device.starts_with("cuda:")) return;
  // NCCL refuses two ranks on one GPU, unless it takes them for two machines.
  set_default("NCCL_HOSTID", fmt::format("frcnn-rank-{}", self.rank));
  set_default("NCCL_IB_DISABLE", "1");
}

}  // namespace

int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body) {
  require_between("--gpus", request.gpus, 0, kMostLocalRanks);
  RankInfo self = find_rank_info();
  if (self.size > 1 || request.gpus > 1) configure_store();
  if (self.size == 1 && request.gpus > 1) return launch_ranks(request.gpus, options.timeout);
  if (request.gpus > 0 && request.gpus != self.local_size) {
    throw InputError("--gpus is {}, but a launcher has started {} ranks on this machine; leave --gpus out",
                     request.gpus, self.local_size);
  }
  if (self.size > 1) configure_nccl(request, self);
  if (self.launcher == Launcher::kMpirun) {
    const Deadline deadline = deadline_to_join(self, options.timeout, exit_with);
    self.store = store_address_under_mpirun(self);
  }
  tune_process(self.cores());
  return World::run(self, options, exit_with,
                    [&](World& world) { return body(world, device_of_rank(request, self)); });
}

}  // namespace frcnn
