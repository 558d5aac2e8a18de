#include "ops/cpu/machine.h"

#include <ATen/Parallel.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <string_view>

namespace frcnn::cpu {

void run_tasks(int64_t count, const std::function<void(int64_t)>& task) {
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, count, 1, [&](int64_t, int64_t) {
    for (int64_t i = next++; i < count; i = next++) task(i);
  });
}

void run_ranges(int64_t count, int64_t size, const std::function<void(int64_t, int64_t)>& task) {
  run_tasks(divide_up(count, size), [&](int64_t i) { task(i * size, std::min(count, (i + 1) * size)); });
}

int thread_count() { return at::get_num_threads(); }

Vectors usable_vectors() {
#ifdef __x86_64__
  const char* setting = std::getenv("ATEN_CPU_CAPABILITY");
  const std::string_view limit = setting != nullptr ? setting : "";
  if (limit != "default" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool wide = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq");
    return wide && limit != "avx2" ? Vectors::kAvx512 : Vectors::kAvx2;
  }
#endif
  return Vectors::kBaseline;
}

#ifdef __x86_64__

bool multiplies_bf16() {
  static const bool does = usable_vectors() == Vectors::kAvx512 && __builtin_cpu_supports("avx512bf16");
  return does;
}

bool has_matrix_tiles() {
  std::array<unsigned, 4> words{};
  return onednn_has_bf16() && __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]) != 0 &&
         (words[3] >> 22 & 1) != 0;
}

#else

bool multiplies_bf16() { return false; }
bool has_matrix_tiles() { return false; }

#endif

bool onednn_has_bf16() {
  const auto allows_bf16 = [](const char* variable) {
    const char* limit = std::getenv(variable);
    return limit == nullptr ||
           std::ranges::any_of(std::array{"BF16", "FP16", "AMX", "AVX10", "ALL", "DEFAULT"},
                               [&](const char* part) { return strcasestr(limit, part) != nullptr; });
  };
  return multiplies_bf16() && allows_bf16("ONEDNN_MAX_CPU_ISA") && allows_bf16("DNNL_MAX_CPU_ISA");
}

}  // namespace frcnn::cpu
