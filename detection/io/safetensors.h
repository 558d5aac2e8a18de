#pragma once

#include <functional>

#include "common/files.h"
#include "detection/network/host_tensor.h"

namespace frcnn {

struct TensorFile {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
  bool is_foreign = false;  // Another program wrote the file that this was read from.
};

// InputError naming the file if it is truncated or not a safetensors file. Given `wanted`, the whole header
// is still checked, but only the tensors that it accepts are loaded.
TensorFile read_safetensors(const fs::path& path, const std::function<bool(const std::string&)>& wanted = {});

TensorFile read_safetensors_header(const fs::path& path);  // loads no tensor

// Atomic. The same contents give the same bytes.
void write_safetensors(const fs::path& path, const TensorFile& file);

// Likewise, for tensors that lie in several places.
void write_safetensors(const fs::path& path, const std::map<std::string, const HostTensor*>& tensors,
                       const std::map<std::string, std::string>& metadata);

}  // namespace frcnn
