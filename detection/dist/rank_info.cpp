#include "detection/dist/rank_info.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>

#include "common/environment.h"
#include "common/error.h"
#include "common/parallel.h"
#include "common/text.h"

namespace frcnn {
namespace {

constexpr int kMostRanks = 1 << 16;
constexpr int kLargest = std::numeric_limits<int>::max();
constexpr int kTorchrunPort = 29500;

class Variables {
 public:
  explicit Variables(const Environment& environment) : environment_(environment) {}

  bool has(const std::string& name) const { return !text(name).empty(); }
  std::string text(const std::string& name) const { return environment_(name); }

  int number(const std::string& name, int lowest, int highest, std::optional<int> if_unset = {}) const {
    if (!has(name) && if_unset) return *if_unset;
    const std::optional<int64_t> value = parse_integer(text(name));
    if (value && *value >= lowest && *value <= highest) return static_cast<int>(*value);
    throw InputError("the environment variable {} is '{}', but must be a number from {} to {}", name,
                     text(name), lowest, highest);
  }

 private:
  const Environment& environment_;
};

struct RankNames {
  std::string rank;
  std::string size;
  std::string local_rank;
  std::string local_size;
};

RankInfo read_ranks(const Variables& variables, Launcher launcher, const RankNames& names) {
  RankInfo self{.launcher = launcher};
  self.size = variables.number(names.size, 1, kMostRanks);
  self.rank = variables.number(names.rank, 0, self.size - 1);
  self.local_rank = variables.number(names.local_rank, 0, self.size - 1, 0);
  self.local_size = variables.number(names.local_size, self.local_rank + 1, self.size, 1);
  self.store = {variables.text("MASTER_ADDR"), variables.number("MASTER_PORT", 1, 65535, kTorchrunPort)};
  return self;
}

// "gpu[07-09,12],login" gives "gpu07".
std::string first_slurm_host(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    const size_t end = list.find(']', at);
    if (end == std::string::npos) throw InputError("SLURM_STEP_NODELIST is '{}', which lacks a ']'", list);
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = end;
  }
  return host;
}

// "8(x2),4" gives nodes 0 and 1 eight tasks each, and node 2 four.
int slurm_tasks_on_node(const std::string& list, int64_t node) {
  for (const std::string& part : split(list, ',')) {
    const size_t repeat = part.find("(x");
    const std::optional<int64_t> tasks = parse_integer(part.substr(0, repeat));
    const std::optional<int64_t> nodes =
        repeat == std::string::npos ? 1 : parse_integer(part.substr(repeat + 2, part.size() - repeat - 3));
    if (!tasks || !nodes || *tasks < 1 || *tasks > kMostRanks || *nodes < 1) break;
    if (node < *nodes) return static_cast<int>(*tasks);
    node -= *nodes;
  }
  throw InputError("SLURM_STEP_TASKS_PER_NODE is '{}', which gives no count for this node", list);
}

// `srun --pty bash` gives task 0 a terminal, and the other tasks' shells end at once. What is typed there
// inherits the step's variables, but unlike a task's own command it is a job of that shell.
bool is_typed_into_a_task(const Variables& variables) {
  if (!variables.has("SLURM_PTY_PORT") || variables.text("SLURM_PROCID") != "0") return false;
  if (!variables.has("SLURM_TASK_PID")) return true;
  return std::ifstream("/dev/tty").is_open() &&
         getpgid(variables.number("SLURM_TASK_PID", 1, kLargest)) != getpgrp();
}

RankInfo slurm_place(const Variables& variables) {
  if (is_typed_into_a_task(variables)) return {};
  RankInfo self =
      read_ranks(variables, Launcher::kSlurm, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""});
  if (self.size == 1) return self;
  self.local_size = slurm_tasks_on_node(variables.text("SLURM_STEP_TASKS_PER_NODE"),
                                        variables.number("SLURM_NODEID", 0, kMostRanks));
  // Slurm confines a task to its cores only on clusters that are set up for it.
  const int on_node = variables.number("SLURM_CPUS_ON_NODE", 1, kLargest, 0);
  const int share = on_node == 0 ? 0 : std::max(1, on_node / self.local_size);
  self.allotted_cores = variables.number("SLURM_CPUS_PER_TASK", 1, kLargest, share);
  const int64_t job = variables.number("SLURM_JOB_ID", 0, kLargest);
  const int64_t step = variables.number("SLURM_STEP_ID", 0, kLargest, 0);
  self.job = fmt::format("{}.{}", job, step);
  if (self.store.host.empty()) self.store.host = first_slurm_host(variables.text("SLURM_STEP_NODELIST"));
  // Jobs that share a node get different ports, below those that the kernel hands out.
  if (!variables.has("MASTER_PORT")) self.store.port = static_cast<int>(20000 + (job * 7 + step) % 9000);
  return self;
}

RankInfo torchrun_place(const Variables& variables) {
  const bool supervised = variables.has(kSupervisedVariable);
  RankInfo self = read_ranks(variables, supervised ? Launcher::kFrcnn : Launcher::kTorchrun,
                             {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"});
  self.launcher_hosts_store = supervised || variables.text("TORCHELASTIC_USE_AGENT_STORE") == "True";
  self.job = variables.text("TORCHELASTIC_RUN_ID");
  return self;
}

RankInfo launcher_place(const Variables& variables) {
  if (variables.has("RANK") && variables.has("WORLD_SIZE")) return torchrun_place(variables);
  if (variables.has("OMPI_COMM_WORLD_SIZE")) {
    RankInfo self = read_ranks(variables, Launcher::kMpirun,
                               {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                                "OMPI_COMM_WORLD_LOCAL_SIZE"});
    self.job = variables.text("PMIX_NAMESPACE");
    return self;
  }
  if (variables.has("MPI_LOCALNRANKS")) {
    return read_ranks(variables, Launcher::kMpirun,
                      {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"});
  }
  // A batch script has SLURM_PROCID and SLURM_NTASKS too, but is a single process.
  return variables.has("SLURM_STEP_NUM_TASKS") ? slurm_place(variables) : RankInfo{};
}

}  // namespace

int RankInfo::cores() const {
  return std::max(
      1, allotted_cores > 0 ? std::min(usable_cores(), allotted_cores) : usable_cores() / local_size);
}

std::string process_variable(const std::string& name) { return first_variable({name.c_str()}); }

RankInfo find_rank_info(const Environment& environment) {
  RankInfo self = launcher_place(Variables(environment));
  if (self.size == 1) return {};
  if (!self.launcher_hosts_store && (self.on_one_machine() || self.store.host == "localhost")) {
    self.store.host = kLoopback;
  }
  return self;
}

}  // namespace frcnn
