#pragma once

#include "detection/io/pickle.h"
#include "detection/io/safetensors.h"

// How torch.save describes tensors in its pickle. Their bytes lie beside the pickle, in storages. Those of
// NumPy's arrays lie within it.

namespace frcnn {

struct StorageInfo {
  std::string key;
  DType type = DType::kF32;
  int in_pickle = -1;  // for an array, the value that holds its bytes
};

// A tensor as a window onto a storage, in elements. No number is negative.
struct TensorView {
  StorageInfo storage;
  int64_t offset = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
};

// The tensors of the pickle's state dict, or for want of those its arrays: its `model`, `state_dict` or
// `model_state_dict` entry, or else the whole. InputError naming `origin` if there are none.
std::map<std::string, TensorView> find_state_dict(const Pickle& pickle, const std::string& origin);

std::string bytes_in_pickle(const Pickle& pickle, int index);

// The type of every storage that the pickle names, by key.
std::map<std::string, DType> list_storages(const Pickle& pickle, const std::string& origin);

// The pickle of a dict of `tensors`, of which the i-th fills the storage with the key "i".
std::string pickle_state_dict(const TensorMap& tensors);

}  // namespace frcnn
