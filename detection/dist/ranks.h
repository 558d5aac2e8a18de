#pragma once

#include <optional>

#include "detection/dist/world.h"
#include "detection/network/host_tensor.h"

// What training and evaluation need in order to run on several ranks.

namespace frcnn {

// InputError on every rank if one differs from rank 0. Paths and worker counts may differ.
void require_agreement(World& world, const std::vector<Fact>& facts);
std::vector<Fact> config_facts(const Config& config);
Fact weights_fact(const TensorMap& weights);

using FloatLists = std::vector<std::vector<float>>;

// Rank r of n takes the items r, r + n, and so on. `work` returns a list for each, or stops
// short. Rank 0 gets the lists of all items, and the others none. All get nothing if one of them has stopped
// or failed; its error is thrown only then, so that the others can still act together.
std::optional<FloatLists> share_among_ranks(
    World& world, size_t count, const std::function<FloatLists(const std::vector<size_t>&)>& work);

}  // namespace frcnn
