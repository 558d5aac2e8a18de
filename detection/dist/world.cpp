#include "detection/dist/world.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstdio>

#include "common/error.h"
#include "common/text.h"
#include "detection/dist/mailbox.h"
#include "detection/dist/mpi.h"
#include "detection/dist/nccl.h"
#include "detection/dist/rendezvous.h"
#include "detection/dist/watchdog.h"

namespace frcnn {

struct World::Links {
  Links(const RankInfo& self, const DistOptions& options)
      : rendezvous(meet_ranks(self, options.timeout)), mailbox(rendezvous.store, self) {
    const Deadline deadline(
        options.timeout, {1, fmt::format("rank {}: {} has stopped answering", self.rank, store_owner(self))});
    watchdog.emplace(self, options, rendezvous.store);
  }

  Rendezvous rendezvous;
  Mailbox mailbox;
  std::optional<Watchdog> watchdog;
  std::unique_ptr<Communicator> communicator;
};

World::World() = default;
World::~World() = default;

int World::run(const RankInfo& self, const DistOptions& options, bool share_gpu,
               const std::function<int(World&)>& body) {
  World world;
  if (self.size == 1) return body(world);
  world.self_ = self;
  try {
    configure_nccl(self, share_gpu);
    world.links_ = std::make_unique<Links>(self, options);
    const int status = body(world);
    std::fflush(stdout);  // A launcher may end this rank as soon as another has exited.
    world.leave(options.timeout);
    return status;
  } catch (const std::exception& error) {
    const Failure failure = Failure::of_rank(self.rank, error);
    if (world.links_ && world.links_->watchdog) world.links_->watchdog->end_job(failure);
    exit_with(failure);
  }
}

void World::leave(double timeout) {
  barrier();
  if (links_->communicator) links_->communicator->close();
  if (uses_mpi(self_)) finish_mpi();
  barrier();
  links_->watchdog.reset();

  // The store ends with its host, which therefore goes last.
  const Deadline deadline(timeout, {1, fmt::format("rank {}: the other ranks did not finish", rank())});
  Store& store = links_->rendezvous.store;
  const std::vector<std::string> keys = keys_of_ranks("left", size());
  store.set(keys[rank()], "1");
  if (self_.hosts_store()) store.wait(keys);
}

std::string World::connect(c10::Device device) {
  if (!links_) return "";
  const std::string difference = disagreement({{"the device", device.is_cpu() ? "the CPU" : "a GPU"}});
  if (!difference.empty()) throw InputError("{}", difference);
  std::unique_ptr<Communicator>& communicator = links_->communicator;
  if (device.is_cuda()) {
    communicator =
        make_nccl_communicator(self_, device.index(), [&](const std::string& id) { return broadcast(id); });
  } else {
    communicator =
        uses_mpi(self_) ? make_mpi_communicator() : make_mailbox_communicator(links_->mailbox, size());
  }
  return communicator->name();
}

void World::sum(const at::Tensor& tensor) {
  if (!links_) return;
  TORCH_INTERNAL_ASSERT(links_->communicator && tensor.is_contiguous() && tensor.is_floating_point());
  note_milestone();
  if (tensor.is_cpu() && tensor.element_size() < 4) {  // MPI has no 16-bit floats.
    const at::Tensor wide = tensor.to(at::kFloat);
    links_->communicator->sum(wide);
    tensor.copy_(wide);
  } else {
    links_->communicator->sum(tensor);
  }
}

std::vector<std::string> World::exchange(std::string_view bytes, int senders) {
  if (!links_) return std::vector<std::string>(senders, std::string(bytes));
  note_milestone();
  return links_->mailbox.exchange(bytes, senders);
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
