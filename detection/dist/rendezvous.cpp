#include "detection/dist/rendezvous.h"

#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <chrono>
#include <numeric>
#include <random>

#include "common/error.h"
#include "detection/device/device.h"
#include "detection/dist/socket.h"

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::hours kEndless{24 * 20};  // c10d counts milliseconds in an int.

std::string random_name() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

c10::intrusive_ptr<c10d::Store> connect_store(const RankInfo& self, double seconds) {
  const auto& [host, port] = self.store;
  try {
    auto store = c10::make_intrusive<c10d::TCPStore>(
        host,
        c10d::TCPStoreOptions{.port = static_cast<uint16_t>(port),
                              .waitWorkers = false,
                              .timeout = std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000))});
    store->setTimeout(kEndless);
    return c10::make_intrusive<c10d::PrefixStore>("frcnn/" + self.job, store);
  } catch (const std::exception& error) {
    throw RunError("cannot reach {} at {}:{} ({})", self.store_owner(), host, port, first_line_of(error));
  }
}

// torchrun's store outlives a restart of its workers, with all their keys. So each rank asks under a random
// name of its own, which no stale answer can have, and is told the random name of this attempt.
std::string welcome_ranks(c10d::Store& store, int size, Clock::time_point start, double timeout) {
  std::string attempt = random_name();
  std::vector<int> missing(size - 1);
  std::iota(missing.begin(), missing.end(), 1);
  while (true) {
    std::erase_if(missing, [&](int rank) { return store.check({fmt::format("{}/here/{}", attempt, rank)}); });
    if (missing.empty()) break;
    if (Clock::now() - start > std::chrono::duration<double>(timeout)) {
      throw RunError("rank {}{} did not join within {:g} s (dist.timeout)", missing.front(),
                     missing.size() > 1 ? fmt::format(" and {} more", missing.size() - 1) : "", timeout);
    }
    for (const int rank : missing) {
      const std::string key = fmt::format("asks/{}", rank);
      if (store.check({key})) store.set("answer/" + store.get_to_str(key), attempt);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  store.set(attempt + "/complete", "1");
  return attempt;
}

std::string ask_to_join(c10d::Store& store, int rank) {
  const std::string name = random_name();
  store.set(fmt::format("asks/{}", rank), name);
  std::string attempt = store.get_to_str("answer/" + name);
  store.set(fmt::format("{}/here/{}", attempt, rank), "1");
  store.wait({attempt + "/complete"});
  return attempt;
}

}  // namespace

c10::intrusive_ptr<c10d::TCPStore> serve_store(const Address& address) {
  try {
    // c10d by itself listens on every interface, but takes over a socket that is already bound.
    Socket socket = Socket::listen(address);
    const c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(socket.address().port),
                                        .isServer = true,
                                        .waitWorkers = false,
                                        .masterListenFd = socket.release()};
    return c10::make_intrusive<c10d::TCPStore>(address.is_loopback() ? address.host : kLoopback, options);
  } catch (const std::exception& error) {
    throw RunError("cannot listen for the other ranks on port {} ({}); set MASTER_PORT to a free one",
                   address.port, first_line_of(error));
  }
}

Rendezvous meet_ranks(const RankInfo& self, double timeout, const FailureHandler& on_failure) {
  if (self.store.host.empty()) {
    throw InputError("the job has {} ranks, but MASTER_ADDR is not set; set it to rank 0's machine",
                     self.size);
  }
  const Clock::time_point start = Clock::now();
  const Deadline deadline = deadline_to_join(self, timeout, on_failure);
  auto server = self.hosts_store() ? serve_store(self.store) : nullptr;
  const auto store = connect_store(self, timeout);
  const std::string attempt =
      self.rank == 0 ? welcome_ranks(*store, self.size, start, timeout) : ask_to_join(*store, self.rank);
  return {std::move(server), c10::make_intrusive<c10d::PrefixStore>(attempt, store)};
}

std::vector<std::string> keys_of_ranks(const std::string& name, int ranks) {
  std::vector<std::string> keys(ranks);
  for (int rank = 0; rank < ranks; ++rank) keys[rank] = fmt::format("{}/{}", name, rank);
  return keys;
}

}  // namespace frcnn
