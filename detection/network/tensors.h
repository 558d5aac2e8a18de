#pragma once

#include "detection/network/host_tensor.h"
#include "detection/network/network.h"

namespace frcnn {

enum class TensorRole { kWeight, kBias, kNormWeight, kNormBias, kRunningMean, kRunningVariance };

// One tensor of a checkpoint.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;  // as stored
  int layer = 0;
  TensorRole role = TensorRole::kWeight;
};

std::vector<TensorSpec> list_tensors(const Network& network);

// How `tensors` first departs from `specs`, as in "'x' is missing"; empty if they are float32 and have
// exactly those names and shapes.
std::string find_mismatch(const TensorMap& tensors, const std::vector<TensorSpec>& specs);

// Moves out of `tensors` those that have rows for each class.
TensorMap take_class_tensors(TensorMap& tensors, const Network& network);

// Gives class i of `to` the weights of class `classes[i]` of `from`, unless that is -1. `from` has `count`
// classes, and the background is class 0 of both.
void copy_class_weights(const HostTensor& from, int count, const std::vector<int>& classes, HostTensor& to);

// Every tensor of the network: those of `pretrained`, and the others made anew from the seed.
TensorMap initial_weights(const Network& network, TensorMap pretrained, uint64_t seed);

}  // namespace frcnn
