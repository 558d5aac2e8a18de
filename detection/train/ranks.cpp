#include "detection/train/ranks.h"

#include <ATen/Parallel.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/hash.h>

#include "common/error.h"
#include "common/require.h"
#include "detection/device/device.h"
#include "detection/device/runtime.h"
#include "detection/dist/launcher.h"
#include "detection/dist/muted_log.h"
#include "detection/model/detect_split.h"

namespace frcnn {
namespace {

constexpr int kMostLocalRanks = 64;

std::string device_of_rank(const RankRequest& request, const Place& place) {
  const std::string& name = request.device;
  if (name != "auto" && name != "cuda") return name;
  // Who asks for GPUs must not get the CPU unawares.
  if (parse_device(request.gpus > 0 ? "cuda" : name).is_cpu()) return "cpu";
  const int gpus = c10::impl::VirtualGuardImpl(c10::kCUDA).deviceCount();
  if (gpus == 1 && place.launcher != Launcher::kFrcnn)
    return "cuda:0";  // Each rank may be shown only its own.
  if (place.local_size > gpus) {
    throw InputError("this machine has {} ranks, but {} GPUs; start fewer, or share one with --device cuda:0",
                     place.local_size, gpus);
  }
  return fmt::format("cuda:{}", place.local_rank);
}

// For each image, a count and then that many detections.
std::string pack(const SplitDetections& detections) {
  std::string bytes;
  for (const std::vector<Detection>& image : detections) {
    const size_t count = image.size();
    bytes.append(reinterpret_cast<const char*>(&count), sizeof count);
    bytes.append(reinterpret_cast<const char*>(image.data()), count * sizeof(Detection));
  }
  return bytes;
}

std::vector<Detection> unpack_image(std::string_view& bytes) {
  const auto take = [&](void* target, size_t size) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(target), size));
  };
  size_t count = 0;
  take(&count, sizeof count);
  std::vector<Detection> image(count);
  take(image.data(), count * sizeof(Detection));
  return image;
}

}  // namespace

int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body) {
  require_between("--gpus", request.gpus, 0, kMostLocalRanks);
  const Place place = find_place();
  if (place.size == 1 && request.gpus > 1) return launch_ranks(request.gpus, options);
  if (request.gpus > 0 && request.gpus != place.local_size) {
    throw InputError("--gpus is {}, but a launcher has started {} ranks on this machine; leave --gpus out",
                     request.gpus, place.local_size);
  }
  tune_process();
  if (!process_variable("OMP_NUM_THREADS"))
    at::set_num_threads(std::min(at::get_num_threads(), place.cores()));
  const bool share_gpu = place.local_size > 1 && request.device.starts_with("cuda:");
  return World::run(place, options, share_gpu,
                    [&](World& world) { return body(world, device_of_rank(request, place)); });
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

bool all_finish(World& world, const std::function<bool()>& work) {
  bool has_finished = false;
  try {
    has_finished = work();
  } catch (const std::exception&) {
    world.any(true);
    throw;
  }
  return !world.any(!has_finished);
}

std::optional<SplitDetections> detect_on_ranks(World& world, const Detector& detector, const Split& split,
                                               const InputOptions& input,
                                               const std::function<bool()>& keep_going) {
  Split share{.name = split.name};
  for (size_t index = world.rank(); index < split.images.size(); index += world.size()) {
    share.images.push_back(split.images[index]);
  }
  SplitDetections own;
  const bool is_whole = all_finish(world, [&] {
    const MutedLog muted(!world.leads());
    own = detect_split(detector, share, input, [&] {
      world.note_work();
      return keep_going();
    });
    return own.size() == share.images.size();
  });
  if (!is_whole) return std::nullopt;

  const std::vector<std::string> packed = world.gather(pack(own));
  std::vector<std::string_view> unread(packed.begin(), packed.end());
  SplitDetections all(world.leads() ? split.images.size() : 0);
  for (size_t index = 0; index < all.size(); ++index) all[index] = unpack_image(unread[index % world.size()]);
  return all;
}

}  // namespace frcnn
