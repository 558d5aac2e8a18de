#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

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

size_t element_size(DType type);

// Nothing if a side is negative or the sides multiply to an absurd size.
std::optional<uint64_t> byte_count(DType type, const std::vector<int64_t>& shape);

HostTensor zero_tensor(DType type, std::vector<int64_t> shape);

bool is_floating(DType type);
HostTensor to_float32(HostTensor tensor);  // of a floating type

std::string shape_text(const std::vector<int64_t>& shape);  // "[64, 3, 7, 7]"

using TensorMap = std::map<std::string, HostTensor>;

}  // namespace frcnn
