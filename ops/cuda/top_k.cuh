#pragma once

#include "ops/cuda/block.cuh"

// Top-k by one block of kRankingThreads threads. `rank_of(i)` gives the rank of each i below `count`, and is
// called several times for it.

namespace frcnn::gpu {

constexpr int kRankingThreads = 1024;
constexpr int kDigitBits = 11;
constexpr int kDigitValues = 1 << kDigitBits;
static_assert(kDigitValues == 2 * kRankingThreads, "Each thread looks after two values of a digit.");

// The threshold that exactly `wanted` ranks reach, or all if there are fewer. It is found digit by digit from
// the top, each time from a histogram of the ranks that share the digits so far.
template <typename RankOf>
__device__ __forceinline__ Rank radix_select(int count, int wanted, const RankOf& rank_of) {
  __shared__ int histogram[kDigitValues];
  __shared__ int chosen_digit;
  __shared__ int ranks_above;
  const int digit = kDigitValues - 1 - 2 * thread_index();
  Rank threshold = 0;
  Rank known_bits = 0;
  for (int shift = 64 - kDigitBits;; shift = larger(shift - kDigitBits, 0)) {
    histogram[digit] = 0;
    histogram[digit - 1] = 0;
    __syncthreads();
#pragma unroll 4
    for (int i = thread_index(); i < count; i += kRankingThreads) {
      const Rank rank = rank_of(i);
      if (rank != kUnranked && (rank & known_bits) == threshold)
        atomicAdd(&histogram[(rank >> shift) % kDigitValues], 1);
    }
    __syncthreads();
    const int upper = histogram[digit];
    const int both = upper + histogram[digit - 1];
    const PrefixSum higher = block_prefix_sum(both);
    if (higher.total <= wanted) return threshold;
    if (higher.before < wanted && wanted <= higher.before + both) {
      const bool in_upper = wanted <= higher.before + upper;
      chosen_digit = in_upper ? digit : digit - 1;
      ranks_above = higher.before + (in_upper ? 0 : upper);
    }
    __syncthreads();
    threshold |= static_cast<Rank>(chosen_digit) << shift;
    known_bits |= Rank{kDigitValues - 1} << shift;
    wanted -= ranks_above;
    const bool takes_whole_digit = histogram[chosen_digit] == wanted;
    __syncthreads();
    if (takes_whole_digit || shift == 0) return threshold;
  }
}

// Writes the `wanted` highest ranks to `best` in any order, and returns how many there are.
template <typename RankOf>
__device__ __forceinline__ int unsorted_top_k(int count, int wanted, const RankOf& rank_of, Rank* best) {
  __shared__ int found;
  if (wanted == 0) return 0;
  const Rank threshold = count > wanted ? radix_select(count, wanted, rank_of) : kUnranked;
  __syncthreads();
  if (thread_index() == 0) found = 0;
  __syncthreads();
  for (int i = thread_index(); i < count; i += kRankingThreads) {
    const Rank rank = rank_of(i);
    if (rank != kUnranked && rank >= threshold) best[atomicAdd(&found, 1)] = rank;
  }
  __syncthreads();
  return found;
}

// Best first. `ranks` has room up to the next power of two.
__device__ __forceinline__ void bitonic_sort(Rank* ranks, int count) {
  int size = 1;
  while (size < count) size *= 2;
  for (int i = count + thread_index(); i < size; i += kRankingThreads) ranks[i] = kUnranked;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2) {
    for (int distance = run / 2; distance > 0; distance /= 2) {
      for (int pair = thread_index(); pair < size / 2; pair += kRankingThreads) {
        const int low = 2 * pair - (pair & (distance - 1));
        const Rank first = ranks[low];
        const Rank second = ranks[low + distance];
        if ((first < second) == ((low & run) == 0)) {
          ranks[low] = second;
          ranks[low + distance] = first;
        }
      }
      __syncthreads();
    }
  }
}

struct SortedRanks {
  const Rank* ranks;  // in shared memory, until the next call
  int count;
};

__device__ __forceinline__ Rank* ranking_buffer() {
  __shared__ Rank buffer[kMaxCandidates];
  return buffer;
}

// The `wanted` highest ranks, best first; `wanted` is at most kMaxCandidates.
template <typename RankOf>
__device__ __forceinline__ SortedRanks top_k(int count, int wanted, const RankOf& rank_of) {
  Rank* best = ranking_buffer();
  const int found = unsorted_top_k(count, wanted, rank_of, best);
  if (found > 0) bitonic_sort(best, found);
  return {best, found};
}

}  // namespace frcnn::gpu
