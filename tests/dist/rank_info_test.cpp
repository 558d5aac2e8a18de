#include "detection/dist/rank_info.h"

#include <unistd.h>

#include <map>

#include "common/parallel.h"
#include "detection/dist/watchdog.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

using Variables = std::map<std::string, std::string>;

RankInfo rank_info_in(const Variables& variables) {
  return find_rank_info(
      [&](const std::string& name) { return variables.contains(name) ? variables.at(name) : ""; });
}

Variables with(Variables base, Variables changes) {
  changes.merge(base);
  return changes;
}

const Variables kSrun{{"SLURM_JOB_ID", "4711"},
                      {"SLURM_STEP_ID", "0"},
                      {"SLURM_PROCID", "18"},
                      {"SLURM_STEP_NUM_TASKS", "20"},
                      {"SLURM_LOCALID", "2"},
                      {"SLURM_NODEID", "2"},
                      {"SLURM_STEP_TASKS_PER_NODE", "8(x2),4"},
                      {"SLURM_STEP_NODELIST", "gpu[07-08,12]"}};
const Variables kTorchrun{{"RANK", "3"},
                          {"WORLD_SIZE", "4"},
                          {"LOCAL_RANK", "1"},
                          {"LOCAL_WORLD_SIZE", "2"},
                          {"MASTER_ADDR", "first"},
                          {"MASTER_PORT", "1234"}};

TEST(RankInfo, ABatchScriptIsOneProcess) {
  EXPECT_EQ(rank_info_in({}).size, 1);
  EXPECT_EQ(rank_info_in({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"}, {"SLURM_JOB_ID", "1"}}).size, 1);
}

TEST(RankInfo, ACommandTypedIntoAnInteractiveStepIsOneProcess) {
  const Variables shell =
      with(kSrun, {{"SLURM_PTY_PORT", "40000"}, {"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}});
  EXPECT_EQ(rank_info_in(shell).size, 1);
  EXPECT_EQ(rank_info_in(with(shell, {{"SLURM_TASK_PID", std::to_string(getpid())}})).size, 20);
}

TEST(RankInfo, TasksOnOneNodeShareItsCores) {
  EXPECT_EQ(rank_info_in(with(kSrun, {{"SLURM_CPUS_ON_NODE", "48"}})).allotted_cores, 12);
  EXPECT_EQ(rank_info_in(with(kSrun, {{"SLURM_CPUS_ON_NODE", "48"}, {"SLURM_CPUS_PER_TASK", "1"}})).cores(),
            1);
  EXPECT_EQ(rank_info_in(kSrun).cores(), std::max(1, usable_cores() / 4));
}

TEST(RankInfo, SeesTheQuotaOfEitherVersionOfCgroups) {
  const TempDir first;
  first.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/0a1b\n");
  first.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  first.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota_cores(first.path()), std::numeric_limits<int>::max());
  first.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "250000\n");
  EXPECT_EQ(quota_cores(first.path()), 3);

  const TempDir second;
  second.write("proc/self/cgroup", "0::/job/step\n");
  second.write("sys/fs/cgroup/job/cpu.max", "400000 100000\n");
  second.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(quota_cores(second.path()), 4);
}

TEST(RankInfo, ReadsSrun) {
  const RankInfo self = rank_info_in(kSrun);
  EXPECT_EQ(std::tuple(self.rank, self.size, self.local_rank, self.local_size), std::tuple(18, 20, 2, 4));
  EXPECT_EQ(rank_info_in(with(kSrun, {{"SLURM_NODEID", "1"}})).local_size, 8);
  EXPECT_NE(rank_info_in(with(kSrun, {{"SLURM_JOB_ID", "4712"}})).store.port, self.store.port);
  EXPECT_EQ(rank_info_in(with(kSrun, {{"MASTER_PORT", "999"}})).store.port, 999);
}

TEST(RankInfo, FindsTheFirstNodeOfASlurmList) {
  const Variables cases{
      {"gpu[07-08,12]", "gpu07"}, {"a,b[1-2]", "a"}, {"r[2,4]-n[10-11].ib,x", "r2-n10.ib"}, {"n-1", "n-1"}};
  for (const auto& [list, host] : cases) {
    EXPECT_EQ(rank_info_in(with(kSrun, {{"SLURM_STEP_NODELIST", list}})).store.host, host);
  }
}

TEST(RankInfo, PrefersTheLauncherThatSrunStarted) {
  const RankInfo self =
      rank_info_in(with(kSrun, with(kTorchrun, {{"TORCHELASTIC_USE_AGENT_STORE", "True"}})));
  EXPECT_EQ(std::tuple(self.rank, self.size, self.store.host, self.store.port),
            std::tuple(3, 4, std::string("first"), 1234));
  EXPECT_TRUE(self.launcher_hosts_store);
  EXPECT_EQ(rank_info_in(with(kSrun, {{"OMPI_COMM_WORLD_SIZE", "2"}, {"OMPI_COMM_WORLD_RANK", "1"}})).size,
            2);
}

TEST(RankInfo, OneMachineMeetsOnLoopback) {
  EXPECT_EQ(rank_info_in(with(kTorchrun, {{"LOCAL_WORLD_SIZE", "4"}})).store.host, kLoopback);
}

TEST(RankInfo, RefusesNonsense) {
  EXPECT_TRUE(refuses([] { rank_info_in(with(kTorchrun, {{"RANK", "4"}})); }, {"RANK", "'4'", "0 to 3"}));
  EXPECT_TRUE(refuses([] { rank_info_in(with(kTorchrun, {{"MASTER_PORT", "http"}})); }, {"MASTER_PORT"}));
  EXPECT_TRUE(refuses([] { rank_info_in(with(kSrun, {{"SLURM_NODEID", "3"}})); }, {"8(x2),4"}));
  EXPECT_TRUE(refuses([] { rank_info_in(with(kSrun, {{"SLURM_STEP_NODELIST", "a[1"}})); }, {"a[1"}));
}

// The verdict within 30 seconds, and when it came.
std::string verdict(const std::function<std::vector<Heartbeat>(int second)>& heartbeats) {
  HealthCheck health(2, {.timeout = 5, .stall_timeout = 10});
  for (int second = 1; second <= 30; ++second) {
    if (const auto fault = health.update(heartbeats(second), 1))
      return std::to_string(second) + ": " + *fault;
  }
  return "healthy";
}

TEST(HealthCheck, LetsRanksWaitForOneThatWorks) {
  EXPECT_EQ(verdict([](int t) { return std::vector<Heartbeat>{{t, t, 3}, {t, 0, 4}}; }), "healthy");
}

TEST(HealthCheck, NamesASilentRank) {
  EXPECT_EQ(verdict([](int t) { return std::vector<Heartbeat>{{t, t, 3}, {std::min(t, 2), 0, 3}}; }),
            "7: rank 1 has given no sign of life for 5 s (dist.timeout)");
}

TEST(HealthCheck, NamesALivingRankThatIsStuck) {
  EXPECT_EQ(verdict([](int t) { return std::vector<Heartbeat>{{t, 0, 4}, {t, 0, 3}}; }),
            "11: rank 1 has kept the others waiting for 10 s (dist.stall_timeout)");
  EXPECT_EQ(verdict([](int t) { return std::vector<Heartbeat>{{t, 0, 4}, {t, 0, 4}}; }),
            "11: every rank has been stuck at the same point for 10 s (dist.stall_timeout)");
}

}  // namespace
}  // namespace frcnn
