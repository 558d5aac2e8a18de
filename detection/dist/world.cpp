#include "detection/dist/world.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdio>

#include "common/error.h"
#include "common/text.h"
#include "detection/dist/rendezvous.h"
#include "detection/dist/watchdog.h"

namespace frcnn {

struct World::Links {
  Links(const RankInfo& self, const DistOptions& options, const FailureHandler& on_failure)
      : rendezvous(meet_ranks(self, options.timeout, on_failure)),
        watchdog(std::in_place, self, options, *rendezvous.store, on_failure) {}

  Rendezvous rendezvous;
  std::optional<Watchdog> watchdog;
  std::unique_ptr<Communicator> communicator;
  int64_t exchanges = 0;
};

World::World() = default;
World::~World() = default;

int World::run(const RankInfo& self, const DistOptions& options, const FailureHandler& on_failure,
               const std::function<int(World&)>& body) {
  World world;
  if (self.size == 1) return body(world);
  world.self_ = self;
  try {
    world.links_ = std::make_unique<Links>(self, options, on_failure);
    const int status = body(world);
    std::fflush(stdout);  // A launcher may end this rank as soon as another has exited.
    world.leave(options.timeout, on_failure);
    return status;
  } catch (const std::exception& error) {
    const Failure failure = Failure::of_rank(self, error);
    if (world.links_ && world.links_->watchdog) {
      world.links_->watchdog->end_job(*world.links_->rendezvous.store, failure);
    } else {
      on_failure(failure);
    }
    return failure.status;
  }
}

void World::leave(double timeout, const FailureHandler& on_failure) {
  barrier();
  if (links_->communicator) links_->communicator->close();
  barrier();
  links_->watchdog.reset();

  // The store ends with its host, which therefore goes last.
  const Deadline deadline(timeout, {1, fmt::format("rank {}: the other ranks did not finish", rank())},
                          on_failure);
  c10d::Store& store = *links_->rendezvous.store;
  const std::vector<std::string> keys = keys_of_ranks("left", size());
  store.set(keys[rank()], "1");
  if (self_.hosts_store()) store.wait(keys);
}

std::string World::connect(c10::Device device) {
  if (!links_) return "";
  const std::string difference = disagreement({{"the device", device.is_cpu() ? "the CPU" : "a GPU"}});
  if (!difference.empty()) throw InputError("{}", difference);
  links_->communicator =
      device.is_cuda() ? make_nccl_communicator(*this, device.index()) : make_ring_communicator(*this);
  return links_->communicator->name();
}

void World::sum(const at::Tensor& tensor) {
  if (!links_) return;
  TORCH_INTERNAL_ASSERT(links_->communicator && tensor.is_contiguous() && tensor.is_floating_point());
  note_milestone();
  links_->communicator->sum(tensor);
}

std::vector<std::string> World::exchange(std::string_view bytes, int senders) {
  if (!links_) return std::vector<std::string>(senders, std::string(bytes));
  note_milestone();
  c10d::Store& store = *links_->rendezvous.store;
  const int64_t round = links_->exchanges++;
  const auto keys = [&](const char* kind, int64_t of_round) {
    return keys_of_ranks(fmt::format("{}/{}", kind, of_round), size());
  };
  const std::vector<std::string> messages = keys("message", round);
  constexpr size_t kLargestPart = 4 << 20;  // The server refuses more than 8 MiB in one call.
  for (size_t at = 0; at <= bytes.size(); at += kLargestPart) {
    const std::string_view part = bytes.substr(at, kLargestPart);
    store.append(messages[rank()], {part.begin(), part.end()});
  }
  store.set(keys("posted", round)[rank()], "1");
  store.wait(keys("posted", round));
  // Every rank has posted in this round, so none still reads the previous one.
  for (const char* kind : {"message", "posted"}) store.deleteKey(keys(kind, round - 1)[rank()]);

  std::vector<std::string> received;
  if (senders == 0) return received;
  for (const std::vector<uint8_t>& message : store.multiGet({messages.begin(), messages.begin() + senders})) {
    received.emplace_back(message.begin(), message.end());
  }
  return received;
}

bool World::any(bool condition) { return std::ranges::count(all_gather(condition ? "1" : ""), "1") > 0; }

std::string World::disagreement(const std::vector<Fact>& facts) {
  std::vector<std::string> values;
  values.reserve(facts.size());
  for (const Fact& fact : facts) values.push_back(printable(fact.value));
  const std::vector<std::string> leader = split(broadcast(join(values, "\n")), '\n');
  std::string difference;
  if (leader.size() != values.size()) {
    difference = fmt::format("rank {} runs another command or version than rank 0", rank());
  } else if (const auto [ours, theirs] = std::ranges::mismatch(values, leader); ours != values.end()) {
    difference = fmt::format("the ranks disagree: {} is {} on rank {}, but {} on rank 0",
                             facts[ours - values.begin()].name, *ours, rank(), *theirs);
  }
  for (std::string& found : all_gather(difference)) {
    if (!found.empty()) return std::move(found);
  }
  return "";
}

void World::note_work() {
  if (links_) links_->watchdog->note_work();
}

void World::note_milestone() {
  if (links_) links_->watchdog->note_milestone();
}

}  // namespace frcnn
