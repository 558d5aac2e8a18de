#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "common/files.h"

namespace frcnn {

enum class DType { kF64, kF32, kF16, kBf16, kI64, kI32, kI16, kI8, kU8, kBool };

// A contiguous, row-major, little-endian tensor that owns its bytes.
struct HostTensor {
  DType type = DType::kF32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;

  template <typename T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
  template <typename T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

HostTensor zero_tensor(DType type, std::vector<int64_t> shape);

using TensorMap = std::map<std::string, HostTensor>;

struct TensorFile {
  TensorMap tensors;
  std::map<std::string, std::string> metadata;
};

// InputError naming the file if it is truncated or not a safetensors file.
TensorFile read_safetensors(const fs::path& path);

// Atomic. The same contents give the same bytes.
void write_safetensors(const fs::path& path, const TensorFile& file);

}  // namespace frcnn
