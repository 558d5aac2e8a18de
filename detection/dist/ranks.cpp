#include "detection/dist/ranks.h"

#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/hash.h>

#include "common/error.h"
#include "common/require.h"
#include "detection/device/device.h"
#include "detection/device/runtime.h"
#include "detection/dist/launcher.h"

namespace frcnn {
namespace {

constexpr int kMostLocalRanks = 64;

std::string device_of_rank(const RankRequest& request, const RankInfo& self) {
  const std::string& name = request.device;
  if (name != "auto" && name != "cuda") return name;
  // Who asks for GPUs must not get the CPU unawares.
  if (parse_device(request.gpus > 0 ? "cuda" : name).is_cpu()) return "cpu";
  const int gpus = c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount();
  if (gpus == 1 && self.launcher != Launcher::kFrcnn)
    return "cuda:0";  // Each rank may be shown only its own.
  if (self.local_size > gpus) {
    throw InputError("this machine has {} ranks, but {} GPUs; start fewer, or share one with --device cuda:0",
                     self.local_size, gpus);
  }
  return fmt::format("cuda:{}", self.local_rank);
}

}  // namespace

int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body) {
  require_between("--gpus", request.gpus, 0, kMostLocalRanks);
  const RankInfo self = find_rank_info();
  if (self.size == 1 && request.gpus > 1) return launch_ranks(request.gpus, options);
  if (request.gpus > 0 && request.gpus != self.local_size) {
    throw InputError("--gpus is {}, but a launcher has started {} ranks on this machine; leave --gpus out",
                     request.gpus, self.local_size);
  }
  tune_process(self.cores());
  const bool share_gpu = self.local_size > 1 && request.device.starts_with("cuda:");
  return World::run(self, options, share_gpu,
                    [&](World& world) { return body(world, device_of_rank(request, self)); });
}

void require_agreement(World& world, const std::vector<Fact>& facts) {
  const std::string difference = world.disagreement(facts);
  if (!difference.empty()) throw InputError("{}", difference);
}

std::vector<Fact> config_facts(const Config& config) {
  std::vector<Fact> facts;
  for (const KeyValue& item : list_keys(config)) {
    // What these keys lead to is compared instead: the dataset's fingerprint and the weights' digest.
    if (!item.key.starts_with("data.") && item.key != "model.weights")
      facts.push_back({item.key, item.value});
  }
  return facts;
}

Fact weights_fact(const TensorMap& weights) {
  size_t digest = 0;
  for (const auto& [name, tensor] : weights) {
    const std::span<const char> bytes = tensor.values<char>();
    digest = c10::hash_combine(digest, std::hash<std::string_view>()({bytes.data(), bytes.size()}));
  }
  return {"the digest of the weights", fmt::format("{:016x}", digest)};
}

}  // namespace frcnn
