#include "detection/network/host_tensor.h"

#include <algorithm>
#include <array>
#include <bit>

#include "common/error.h"
#include "common/text.h"
#include "ops/elements.h"

namespace frcnn {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor files are read without swapping bytes");

constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 48;

}  // namespace

size_t element_size(DType type) {
  constexpr std::array<size_t, 10> kInOrderOfDType{8, 4, 2, 2, 8, 4, 2, 1, 1, 1};
  return kInOrderOfDType.at(static_cast<size_t>(type));
}

std::optional<uint64_t> byte_count(DType type, const std::vector<int64_t>& shape) {
  uint64_t bytes = element_size(type);
  bool empty = false;
  for (const int64_t side : shape) {
    if (side < 0 || static_cast<uint64_t>(side) > kMaxTensorBytes / bytes) return std::nullopt;
    empty = empty || side == 0;
    bytes *= std::max<int64_t>(side, 1);
  }
  return empty ? 0 : bytes;
}

HostTensor zero_tensor(DType type, std::vector<int64_t> shape) {
  const std::optional<uint64_t> bytes = byte_count(type, shape);
  if (!bytes) throw RunError("no tensor can have the shape {}", shape_text(shape));
  return {type, std::move(shape), std::vector<std::byte>(*bytes)};
}

bool is_floating(DType type) {
  return type == DType::kF64 || type == DType::kF32 || type == DType::kF16 || type == DType::kBf16;
}

HostTensor to_float32(HostTensor tensor) {
  if (tensor.type == DType::kF32) return tensor;
  if (!is_floating(tensor.type)) throw RunError("a tensor of integers was taken for floating point");
  HostTensor result = zero_tensor(DType::kF32, tensor.shape);
  float* const out = result.values<float>().data();
  const auto convert = [&](auto value) { return static_cast<float>(widen(value)); };
  if (tensor.type == DType::kF64) std::ranges::transform(tensor.values<double>(), out, convert);
  if (tensor.type == DType::kF16) std::ranges::transform(tensor.values<Float16>(), out, convert);
  if (tensor.type == DType::kBf16) std::ranges::transform(tensor.values<BFloat16>(), out, convert);
  return result;
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::vector<std::string> sides;
  sides.reserve(shape.size());
  for (const int64_t side : shape) sides.push_back(std::to_string(side));
  return "[" + join(sides, ", ") + "]";
}

}  // namespace frcnn
