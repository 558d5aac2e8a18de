#pragma once

#include <initializer_list>

#include "ops/cuda/block.cuh"

// Runs of elements that a thread moves with the widest loads and stores, and holds as floats.

namespace frcnn::gpu {

template <int kSize>
struct Floats {
  float at[kSize];

  __device__ __forceinline__ void add(const Floats& other, float weight) {
#pragma unroll
    for (int i = 0; i < kSize; ++i) at[i] = ::fmaf(weight, other.at[i], at[i]);
  }
};

template <typename T, int kSize>
struct Pack {
  static constexpr int kBytes = sizeof(T) * kSize;
  using Word = std::conditional_t<kBytes % 16 == 0, uint4, std::conditional_t<kBytes == 8, uint2, T>>;
  static constexpr int kWords = kBytes / sizeof(Word);

  struct Words {
    Word at[kWords];
  };
  struct Elements {
    T at[kSize];
  };
};

// The bits alone, so that several loads can be in flight before the first is used.
template <int kSize, typename T>
__device__ __forceinline__ typename Pack<T, kSize>::Words fetch(const T* from) {
  using Form = Pack<T, kSize>;
  typename Form::Words words;
#pragma unroll
  for (int i = 0; i < Form::kWords; ++i) words.at[i] = reinterpret_cast<const typename Form::Word*>(from)[i];
  return words;
}

template <int kSize, typename T>
__device__ __forceinline__ Floats<kSize> unpack(const typename Pack<T, kSize>::Words& words) {
  const auto elements = same_bits<typename Pack<T, kSize>::Elements>(words);
  Floats<kSize> values;
#pragma unroll
  for (int i = 0; i < kSize; ++i) values.at[i] = widen(elements.at[i]);
  return values;
}

template <int kSize, typename T>
__device__ __forceinline__ Floats<kSize> load(const T* from) {
  return unpack<kSize, T>(fetch<kSize>(from));
}

template <int kSize, typename T>
__device__ __forceinline__ Floats<kSize> load_or_zeros(const void* array, int64_t offset) {
  return array != nullptr ? load<kSize>(static_cast<const T*>(array) + offset) : Floats<kSize>{};
}

template <int kSize, typename T>
__device__ __forceinline__ void store(T* to, const Floats<kSize>& values) {
  using Form = Pack<T, kSize>;
  typename Form::Elements elements;
#pragma unroll
  for (int i = 0; i < kSize; ++i) elements.at[i] = narrow<T>(values.at[i]);
  const auto words = same_bits<typename Form::Words>(elements);
#pragma unroll
  for (int i = 0; i < Form::kWords; ++i) reinterpret_cast<typename Form::Word*>(to)[i] = words.at[i];
}

// Calls `body(element, size)` with a value of `type` and the number of elements that a thread takes at once.
// Each of the `arrays`, which may be null, is made of runs of `run` elements.
template <typename Body>
void with_packs(ElementType type, int64_t run, std::initializer_list<const void*> arrays, const Body& body) {
  uintptr_t addresses = 0;
  for (const void* array : arrays) addresses |= reinterpret_cast<uintptr_t>(array);
  with_gpu_type(type, [&](auto element) {
    if (run % 8 == 0 && addresses % sizeof(uint4) == 0) {
      body(element, std::integral_constant<int, 8>{});
    } else {
      body(element, std::integral_constant<int, 1>{});
    }
  });
}

template <typename Body>
void with_channel_packs(const PoolJob& job, const Body& body) {
  static_assert(kMaxLevels == 5);
  const MapView* maps = job.maps;
  with_packs(job.type, job.channels,
             {job.pooled, job.patches, maps[0].data, maps[1].data, maps[2].data, maps[3].data, maps[4].data},
             body);
}

}  // namespace frcnn::gpu
