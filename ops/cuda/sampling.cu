#include "ops/cuda/top_k.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kMatchThreads = 128;

// `matches` is [N, candidates].
__global__ void match_kernel(const SamplingJob job, int* matches) {
  const int64_t image = blockIdx.x;
  const int candidate = static_cast<int>(blockIdx.y) * kMatchThreads + thread_index();
  if (candidate < job.candidates())
    matches[image * job.candidates() + candidate] = job.match(image, candidate);
}

__global__ void __launch_bounds__(kRankingThreads)
    draw_kernel(const SamplingJob job, const int* all_matches) {
  const auto image = static_cast<int>(blockIdx.x);
  const int* matches = all_matches + int64_t{image} * job.candidates();
  int count = 0;
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    const bool positive = round == 0;
    const auto rank_of = [&](int i) {
      return (positive ? matches[i] >= 0 : matches[i] == kBackground) ? job.rank(image, i) : Rank{kUnranked};
    };
    const SortedRanks drawn =
        top_k(job.candidates(), positive ? job.max_positives : job.options.samples - count, rank_of);
    for (int i = thread_index(); i < drawn.count; i += kRankingThreads) {
      const auto candidate = static_cast<int>(index_of(drawn.ranks[i]));
      job.write(image, count + i, candidate, matches[candidate]);
    }
    count += drawn.count;
  }
  for (int slot = count + thread_index(); slot < job.options.samples; slot += kRankingThreads) {
    job.write_padding(image, slot);
  }
  if (thread_index() == 0) job.counts[image] = count;
}

}  // namespace

void sample(const SamplingJob& job, Queue& queue) {
  int* matches = queue.scratch<int>(int64_t{job.images} * job.candidates());
  launch(match_kernel, {job.images, divide_up(job.candidates(), kMatchThreads)}, kMatchThreads, queue, job,
         matches);
  launch(draw_kernel, {job.images}, kRankingThreads, queue, job, matches);
}

}  // namespace frcnn::gpu
