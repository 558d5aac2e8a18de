#pragma once

#include <optional>

#include "detection/dist/world.h"
#include "detection/network/host_tensor.h"

// What training and evaluation need in order to run on several ranks.

namespace frcnn {

struct RankRequest {
  std::string device = "auto";
  int gpus = 0;  // The ranks to start on this machine; 0 takes whatever a launcher has started.
};

constexpr const char* kGpusHelp = "Run as this many processes on this machine, one for each GPU";

// Runs `body` on each rank of the job, with the name of that rank's device, and returns the exit status. A
// process that starts ranks only supervises them.
int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body);

// InputError on every rank if one differs from rank 0. Paths and worker counts may differ.
void require_agreement(World& world, const std::vector<Fact>& facts);
std::vector<Fact> config_facts(const Config& config);
Fact weights_fact(const TensorMap& weights);

// Rank r of n takes the items r, r + n, and so on. `work` returns a list of plain values for each, or stops
// short. Rank 0 gets the lists of all items, and the others none. All get nothing if one of them has stopped
// or failed; its error is thrown only then, so that the others can still act together.
template <typename T, typename Work>
std::optional<std::vector<std::vector<T>>> share_among_ranks(World& world, size_t count, const Work& work) {
  static_assert(std::is_trivially_copyable_v<T>);
  std::vector<size_t> share;
  for (size_t index = world.rank(); index < count; index += world.size()) share.push_back(index);
  std::vector<std::vector<T>> own;
  try {
    own = work(share);
  } catch (const std::exception&) {
    world.any(true);
    throw;
  }
  if (world.any(own.size() < share.size())) return std::nullopt;

  std::string bytes;
  for (const std::vector<T>& list : own) {
    const size_t size = list.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
    bytes.append(reinterpret_cast<const char*>(list.data()), size * sizeof(T));
  }
  const std::vector<std::string> packed = world.gather(bytes);
  std::vector<std::string_view> unread(packed.begin(), packed.end());
  std::vector<std::vector<T>> all(world.leads() ? count : 0);
  for (size_t index = 0; index < all.size(); ++index) {
    std::string_view& rest = unread[index % world.size()];
    size_t size = 0;
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
    all[index].resize(size);
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(all[index].data()), size * sizeof(T)));
  }
  return all;
}

}  // namespace frcnn
