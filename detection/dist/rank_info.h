#pragma once

#include <functional>
#include <string>

namespace frcnn {

enum class Launcher { kNone, kFrcnn, kTorchrun, kSlurm, kMpirun };

struct Address {
  std::string host;
  int port = 0;

  bool is_loopback() const { return host.starts_with("127.") || host == "::1"; }
};

constexpr const char* kLoopback = "127.0.0.1";
// Set by the launcher of `--gpus`, to the descriptor of the pipe in which it expects a Failure.
constexpr const char* kSupervisedVariable = "FRCNN_SUPERVISED";

// Where this process stands in its job. The default is a world of size one.
struct RankInfo {
  Launcher launcher = Launcher::kNone;
  int rank = 0;
  int size = 1;
  int local_rank = 0;  // among the ranks of this machine
  int local_size = 1;
  int allotted_cores = 0;  // where the launcher tells; else 0
  Address store;           // The host is empty where the launcher does not tell it.
  bool launcher_hosts_store = false;
  std::string job;  // tells apart jobs that meet at one address

  bool on_one_machine() const { return local_size == size; }
  int cores() const;  // this rank's share of its machine's
  bool hosts_store() const { return rank == 0 && !launcher_hosts_store; }
  const char* store_owner() const { return launcher_hosts_store ? "the launcher" : "rank 0"; }
};

using Environment = std::function<std::string(const std::string& name)>;  // empty if it is not set
std::string process_variable(const std::string& name);

// Reads the variables of torchrun, mpirun or srun. The order matters, since srun may have started the others.
RankInfo find_rank_info(const Environment& environment = process_variable);

}  // namespace frcnn
