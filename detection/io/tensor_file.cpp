#include "detection/io/tensor_file.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor files are read without swapping bytes");

constexpr uint64_t kMaxTensorBytes = uint64_t{1} << 48;

float from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

float from_bfloat(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace

size_t element_size(DType type) {
  switch (type) {
    case DType::kF64:
    case DType::kI64:
      return 8;
    case DType::kF32:
    case DType::kI32:
      return 4;
    case DType::kF16:
    case DType::kBf16:
    case DType::kI16:
      return 2;
    default:
      return 1;
  }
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
  if (tensor.type == DType::kF64) {
    std::ranges::transform(tensor.values<double>(), out,
                           [](double value) { return static_cast<float>(value); });
  } else {
    std::ranges::transform(tensor.values<uint16_t>(), out,
                           tensor.type == DType::kF16 ? from_half : from_bfloat);
  }
  return result;
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::vector<std::string> sides;
  sides.reserve(shape.size());
  for (const int64_t side : shape) sides.push_back(std::to_string(side));
  return "[" + join(sides, ", ") + "]";
}

}  // namespace frcnn
