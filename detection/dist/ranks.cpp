#include "detection/dist/ranks.h"

#include <c10/util/hash.h>

#include "common/error.h"

namespace frcnn {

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

std::optional<FloatLists> share_among_ranks(
    World& world, size_t count, const std::function<FloatLists(const std::vector<size_t>&)>& work) {
  std::vector<size_t> share;
  for (size_t index = world.rank(); index < count; index += world.size()) share.push_back(index);
  FloatLists own;
  try {
    own = work(share);
  } catch (const std::exception&) {
    world.any(true);
    throw;
  }
  if (world.any(own.size() < share.size())) return std::nullopt;

  std::string bytes;
  for (const std::vector<float>& list : own) {
    const size_t size = list.size();
    bytes.append(reinterpret_cast<const char*>(&size), sizeof size);
    bytes.append(reinterpret_cast<const char*>(list.data()), size * sizeof(float));
  }
  FloatLists all(world.leads() ? count : 0);
  const std::vector<std::string> packed = world.gather(bytes);
  for (size_t rank = 0; rank < packed.size(); ++rank) {
    std::string_view rest = packed[rank];
    for (size_t index = rank; index < count; index += world.size()) {
      size_t size = 0;
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(&size), sizeof size));
      all[index].resize(size);
      rest.remove_prefix(rest.copy(reinterpret_cast<char*>(all[index].data()), size * sizeof(float)));
    }
  }
  return all;
}

}  // namespace frcnn
