#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "ops/cpu/machine.h"
#include "ops/elements.h"

namespace frcnn::cpu {

// GCC takes the attribute's size into account only through a dependent name.
template <typename T, int N>
struct VectorOf {
  using Type [[gnu::vector_size(N * sizeof(T))]] = T;
};

// A vector register of N floats.
template <int N>
struct Lanes {
  using Floats = typename VectorOf<float, N>::Type;
  using Words = typename VectorOf<uint32_t, N>::Type;
  using Halves = typename VectorOf<uint16_t, N>::Type;

  static constexpr int kCount = N;
  static constexpr int kPanelVectors = N == 16 ? 4 : 2;  // With six rows of sums, they fill the registers.
  static constexpr int kPanelWidth = N * kPanelVectors;

  static Floats load(const float* from) {
    Floats values;
    memcpy(&values, from, sizeof values);
    return values;
  }

  static Words load_bits(const BFloat16* from) {
    Halves halves;
    memcpy(&halves, from, sizeof halves);
    return __builtin_convertvector(halves, Words);
  }

  static Floats load(const BFloat16* from) { return std::bit_cast<Floats>(load_bits(from) << 16); }

  static void store(float* to, Floats values) { memcpy(to, &values, sizeof values); }

  // Each gives `value` if that is NaN.
  static Floats smaller(Floats limit, Floats value) { return limit < value ? limit : value; }
  static Floats larger(Floats limit, Floats value) { return limit > value ? limit : value; }

  static Halves low_halves(Words words) { return __builtin_convertvector(words, Halves); }

  // As `to_bfloat16` rounds.
  static void store(BFloat16* to, Floats values) {
    const auto bits = std::bit_cast<Words>(values);
    const Words rounded = (bits + 0x7fffU + (bits >> 16 & 1U)) >> 16;
    const Halves halves = low_halves((bits & 0x7fffffffU) > 0x7f800000U ? 0x7fc0U : rounded);
    memcpy(to, &halves, sizeof halves);
  }

  // For a processor that `multiplies_bf16()`, where one instruction rounds. It flushes subnormals to zero.
  template <typename T>
  static void store_operand(T* to, Floats values) {
    store(to, values);
  }

  // These touch only the first `count` elements. The other lanes are zeros.
  template <typename T>
  static Floats load_first(const T* from, int count) {
    T some[N] = {};
    std::copy_n(from, count, some);
    return load(some);
  }

  template <typename T>
  static void store_first(T* to, Floats values, int count) {
    T all[N];
    store(all, values);
    std::copy_n(all, count, to);
  }
};

#ifdef __x86_64__
// GCC 12 compares and blends, where one instruction does.
template <>
__attribute__((target("avx"))) inline Lanes<8>::Floats Lanes<8>::smaller(Floats limit, Floats value) {
  return _mm256_min_ps(limit, value);
}

template <>
__attribute__((target("avx"))) inline Lanes<8>::Floats Lanes<8>::larger(Floats limit, Floats value) {
  return _mm256_max_ps(limit, value);
}

template <>
__attribute__((target("avx512f"))) inline Lanes<16>::Floats Lanes<16>::smaller(Floats limit, Floats value) {
  return _mm512_maskz_min_ps(0xffff, limit, value);
}

template <>
__attribute__((target("avx512f"))) inline Lanes<16>::Floats Lanes<16>::larger(Floats limit, Floats value) {
  return _mm512_maskz_max_ps(0xffff, limit, value);
}

// GCC 12 converts such vectors half by half.
template <>
__attribute__((target("avx512f"))) inline Lanes<16>::Words Lanes<16>::load_bits(const BFloat16* from) {
  return reinterpret_cast<Words>(
      _mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from))));
}

template <>
__attribute__((target("avx512f"))) inline Lanes<16>::Halves Lanes<16>::low_halves(Words words) {
  return reinterpret_cast<Halves>(_mm512_maskz_cvtepi32_epi16(0xffff, reinterpret_cast<__m512i>(words)));
}

template <>
template <>
__attribute__((target("avx512f"))) inline void Lanes<16>::store_operand(BFloat16* to, Floats values) {
  Halves halves;
  asm("vcvtneps2bf16 %1, %0" : "=v"(halves) : "v"(values));
  memcpy(to, &halves, sizeof halves);
}

template <>
template <>
__attribute__((target("avx512f"))) inline Lanes<16>::Floats Lanes<16>::load_first(const float* from,
                                                                                  int count) {
  return _mm512_maskz_loadu_ps((1U << count) - 1, from);
}

template <>
template <>
__attribute__((target("avx512f"))) inline void Lanes<16>::store_first(float* to, Floats values, int count) {
  _mm512_mask_storeu_ps(to, (1U << count) - 1, values);
}

template <>
template <>
__attribute__((target("avx512vl,avx512bw"))) inline Lanes<16>::Floats Lanes<16>::load_first(
    const BFloat16* from, int count) {
  const __m256i halves = _mm256_maskz_loadu_epi16((1U << count) - 1, from);
  return load(reinterpret_cast<const BFloat16*>(&halves));
}

template <>
template <>
__attribute__((target("avx512vl,avx512bw"))) inline void Lanes<16>::store_first(BFloat16* to, Floats values,
                                                                                int count) {
  __m256i halves;
  store(reinterpret_cast<BFloat16*>(&halves), values);
  _mm256_mask_storeu_epi16(to, (1U << count) - 1, halves);
}
#endif

// Calls `step` with each index below `Count` as a constant, so that arrays indexed by it stay in registers.
template <int Count, typename Step>
void unrolled(const Step& step) {
  [&]<int... I>(std::integer_sequence<int, I...>) {
    (step(std::integral_constant<int, I>{}), ...);
  }(std::make_integer_sequence<int, Count>{});
}

// As `vectorized`, for a body that takes its Lanes.
template <typename Body>
void with_lanes(const Body& body) {
#ifdef __x86_64__
  static const Vectors vectors = usable_vectors();
  if (vectors == Vectors::kAvx512) return with_avx512([&] { body(Lanes<16>{}); });
  if (vectors == Vectors::kAvx2) return with_avx2([&] { body(Lanes<8>{}); });
#endif
  body(Lanes<4>{});
}

// Calls `body` with a value of `type`, which is float32 or bfloat16.
template <typename Body>
void with_float_or_bf16(ElementType type, const Body& body) {
  return type == ElementType::kBFloat16 ? body(BFloat16{}) : body(float{});
}

}  // namespace frcnn::cpu
