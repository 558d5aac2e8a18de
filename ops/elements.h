#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "ops/host_device.h"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

// The number types that kernels read and write, free of torch. The host's conversions are plain integer
// arithmetic, which compilers vectorise.

namespace frcnn {

enum class ElementType { kFloat32, kBFloat16, kFloat16, kFloat64 };

struct BFloat16 {
  uint16_t bits;
};

struct Float16 {
  uint16_t bits;
};

// The type in which elements of T are added up.
template <typename T>
using SumOf = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <typename To, typename From>
FRCNN_HOST_DEVICE To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

FRCNN_HOST_DEVICE float widen(float value) { return value; }
FRCNN_HOST_DEVICE double widen(double value) { return value; }
FRCNN_HOST_DEVICE float widen(BFloat16 value) { return same_bits<float>(uint32_t{value.bits} << 16); }

FRCNN_HOST_DEVICE float widen(Float16 value) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(value.bits));
#else
  const uint32_t shifted = (value.bits & 0x7fffU) << 13;
  const auto finite = same_bits<uint32_t>(same_bits<float>(shifted) * 0x1p112F);
  const uint32_t magnitude = shifted >= 0x0f800000U ? shifted | 0x7f800000U : finite;
  return same_bits<float>(magnitude | (value.bits & 0x8000U) << 16);
#endif
}

FRCNN_HOST_DEVICE BFloat16 to_bfloat16(float value) {
#ifdef __CUDA_ARCH__
  return {__bfloat16_as_ushort(__float2bfloat16_rn(value))};
#else
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t rounded = (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
  return {static_cast<uint16_t>((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded)};
#endif
}

FRCNN_HOST_DEVICE Float16 to_float16(float value) {
#ifdef __CUDA_ARCH__
  return {__half_as_ushort(__float2half_rn(value))};
#else
  const auto bits = same_bits<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7fffffffU;
  // Adding a half rounds to multiples of 2^-24, which is the spacing of the subnormal numbers.
  const uint32_t subnormal = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3f000000U;
  const uint32_t normal = (magnitude - 0x38000000U + 0xfffU + (magnitude >> 13 & 1U)) >> 13;
  const uint32_t special = magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U;
  const uint32_t finite = magnitude < 0x38800000U ? subnormal : normal;
  return {static_cast<uint16_t>((magnitude < 0x47800000U ? finite : special) | (bits >> 16 & 0x8000U))};
#endif
}

// Rounds to the nearest T, ties to even.
template <typename T>
FRCNN_HOST_DEVICE T narrow(SumOf<T> value) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return to_bfloat16(value);
  } else if constexpr (std::is_same_v<T, Float16>) {
    return to_float16(value);
  } else {
    return value;
  }
}

// An array whose type is known at run time only, for kernels that read few of its elements.
struct AnyArray {
  const void* data;
  ElementType type;

  FRCNN_HOST_DEVICE float operator[](int64_t index) const {
    if (type == ElementType::kFloat32) return static_cast<const float*>(data)[index];
    if (type == ElementType::kBFloat16) return widen(static_cast<const BFloat16*>(data)[index]);
    if (type == ElementType::kFloat16) return widen(static_cast<const Float16*>(data)[index]);
    return static_cast<float>(static_cast<const double*>(data)[index]);
  }
};

// Calls `body` with a value of `type`, which is not float64.
template <typename Body>
void with_gpu_type(ElementType type, const Body& body) {
  if (type == ElementType::kBFloat16) return body(BFloat16{});
  if (type == ElementType::kFloat16) return body(Float16{});
  return body(float{});
}

// Calls `body` with a value of `type`.
template <typename Body>
void with_type(ElementType type, const Body& body) {
  return type == ElementType::kFloat64 ? body(double{}) : with_gpu_type(type, body);
}

}  // namespace frcnn
