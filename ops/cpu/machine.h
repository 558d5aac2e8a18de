#pragma once

#include <cstdint>
#include <functional>

// How the CPU kernels use threads and vector instructions.

namespace frcnn::cpu {

constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }
constexpr int64_t round_up(int64_t count, int64_t size) { return divide_up(count, size) * size; }

// Calls `task(i)` for each i below `count` on LibTorch's threads, each of which takes the next i when it is
// free. Tasks are cut without regard to the number of threads, so that results do not depend on it.
void run_tasks(int64_t count, const std::function<void(int64_t)>& task);

// Calls `task(begin, end)` for successive ranges of `size` items.
void run_ranges(int64_t count, int64_t size, const std::function<void(int64_t, int64_t)>& task);

int thread_count();

// GCC 12 deletes the calls of a function or lambda that only prefetches. The empty statements prevent that.
inline void prefetch_to_l1(const void* address) {
  __builtin_prefetch(address, 0, 3);
  asm volatile("");
}

inline void prefetch_to_l2(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

enum class Vectors { kBaseline, kAvx2, kAvx512 };

// The widest that the processor has, unless LibTorch's ATEN_CPU_CAPABILITY asks for less.
Vectors usable_vectors();

// Whether those vectors multiply bf16, and whether the processor also has Intel's AMX, which does it faster.
bool multiplies_bf16();
bool has_matrix_tiles();

// Whether oneDNN surely has both passes of a convolution in bf16. Where it lacks one, LibTorch throws.
bool onednn_has_bf16();

#ifdef __x86_64__
template <typename Body>
__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,fma"),
               flatten)) void with_avx512(const Body& body) {
  body();
}

template <typename Body>
__attribute__((target("avx2,fma"), flatten)) void with_avx2(const Body& body) {
  body();
}
#endif

// Runs a copy of `body`, with all that it calls inlined, that was compiled for the usable vectors.
template <typename Body>
void vectorized(const Body& body) {
#ifdef __x86_64__
  static const Vectors vectors = usable_vectors();
  if (vectors == Vectors::kAvx512) return with_avx512(body);
  if (vectors == Vectors::kAvx2) return with_avx2(body);
#endif
  body();
}

}  // namespace frcnn::cpu
