#include "detection/dist/rendezvous.h"

#include <unistd.h>

#include <array>
#include <chrono>
#include <numeric>
#include <random>

#include "common/error.h"
#include "detection/dist/failure.h"
#include "detection/dist/mpi.h"

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kGraceSeconds = 3;  // lets rank 0 speak first, since it knows who is missing

std::string random_name() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

// torchrun's store outlives a restart of its workers, with all their keys. So each rank asks under a random
// name of its own, which no stale answer can have, and is told the random name of this attempt.
void welcome_ranks(Store& store, int size, Clock::time_point start, double timeout) {
  const std::string attempt = random_name();
  std::vector<int> missing(size - 1);
  std::iota(missing.begin(), missing.end(), 1);
  while (true) {
    std::erase_if(missing, [&](int rank) { return store.has(fmt::format("{}/here/{}", attempt, rank)); });
    if (missing.empty()) break;
    if (Clock::now() - start > std::chrono::duration<double>(timeout)) {
      throw RunError("rank {}{} did not join within {:g} s (dist.timeout)", missing.front(),
                     missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "", timeout);
    }
    for (const int rank : missing) {
      const std::string key = fmt::format("asks/{}", rank);
      if (store.has(key)) store.set("answer/" + store.get(key), attempt);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  store.descend(attempt);
  store.set("complete", "1");
}

void ask_to_join(Store& store, int rank) {
  const std::string name = random_name();
  store.set(fmt::format("asks/{}", rank), name);
  store.descend(store.get("answer/" + name));
  store.set(fmt::format("here/{}", rank), "1");
  store.wait({"complete"});
}

// With MPI, rank 0 can take any free port and tell the others.
std::optional<Store> serve_and_announce(RankInfo& self) {
  start_mpi(self);
  std::optional<Store> server;
  if (self.rank == 0) {
    if (self.store.host.empty()) self.store.host = host_name();
    server = Store::serve({self.store.host, process_variable("MASTER_PORT") ? self.store.port : 0});
    self.store.port = server->port();
  }
  self.store = broadcast_with_mpi(self.store);
  return server;
}

}  // namespace

std::string store_owner(const RankInfo& self) {
  return self.launcher_hosts_store ? "the launcher" : "rank 0";
}

Rendezvous meet_ranks(RankInfo self, double timeout) {
  const Clock::time_point start = Clock::now();
  const Deadline deadline(
      timeout + kGraceSeconds,
      {1, fmt::format("rank {}: rank 0 did not gather the ranks within {:g} s (dist.timeout)", self.rank,
                      timeout)});
  std::optional<Store> server;
  if (uses_mpi(self)) {
    server = serve_and_announce(self);
  } else if (self.store.host.empty()) {
    throw InputError("the job has {} ranks, but MASTER_ADDR is not set; set it to rank 0's machine",
                     self.size);
  } else if (self.hosts_store()) {
    server = Store::serve(self.store);
  }
  Store store = Store::connect(self.store, store_owner(self), timeout);
  store.descend("frcnn/" + self.job);
  if (self.rank == 0) {
    welcome_ranks(store, self.size, start, timeout);
  } else {
    ask_to_join(store, self.rank);
  }
  return {std::move(server), std::move(store)};
}

}  // namespace frcnn
