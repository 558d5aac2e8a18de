// Top-k takes two rounds, so that a large level keeps many multiprocessors busy: first within chunks of
// anchors, then among a level's chunks. NMS then runs on a list for each image and level, and the lists are
// merged.

#include "ops/cuda/top_k.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kChunk = 16384;

struct Shortlists {
  int first_chunk[kMaxLevels + 1];  // of each level, and the number of all
  Rank* ranks;                      // [N, chunks, top_per_level], in any order

  __device__ Rank* at(const ProposalJob& job, int64_t image, int chunk) const {
    return ranks + (image * first_chunk[job.grid.level_count] + chunk) * job.options.top_per_level;
  }
};

// [N * levels, top_per_level], best first.
struct Candidates {
  Box* boxes;
  Rank* ranks;
  int* counts;
};

__global__ void __launch_bounds__(kRankingThreads)
    shortlist_kernel(const __grid_constant__ ProposalJob job, const __grid_constant__ Shortlists shortlists) {
  const auto image = static_cast<int>(blockIdx.x);
  const auto chunk = static_cast<int>(blockIdx.y);
  int level = 0;
  while (chunk >= shortlists.first_chunk[level + 1]) ++level;
  const int shapes = job.grid.levels[level].shape_count;
  const int first = (chunk - shortlists.first_chunk[level]) * kChunk;
  const auto rank_of = [&](int i) {
    return job.rank(image, level, (first + i) / shapes, (first + i) % shapes);
  };
  Rank* best = shortlists.at(job, image, chunk);
  const int wanted = job.options.top_per_level;
  const int found =
      unsorted_top_k(smaller(job.grid.levels[level].count() - first, kChunk), wanted, rank_of, best);
  for (int i = found + thread_index(); i < wanted; i += kRankingThreads) best[i] = kUnranked;
}

__global__ void __launch_bounds__(kRankingThreads)
    decode_kernel(const __grid_constant__ ProposalJob job, const __grid_constant__ Shortlists shortlists,
                  const Candidates candidates) {
  const auto image = static_cast<int>(blockIdx.x);
  const auto level = static_cast<int>(blockIdx.y);
  const int wanted = job.options.top_per_level;
  const Rank* listed = shortlists.at(job, image, shortlists.first_chunk[level]);
  const int chunks = shortlists.first_chunk[level + 1] - shortlists.first_chunk[level];
  const SortedRanks best = top_k(chunks * wanted, wanted, [&](int i) { return listed[i]; });

  const int64_t list = int64_t{image} * job.grid.level_count + level;
  int count = 0;
  for (int first = 0; first < best.count; first += kRankingThreads) {
    const int i = first + thread_index();
    const Box box = i < best.count ? job.box(image, level, static_cast<int>(index_of(best.ranks[i]))) : Box{};
    const bool stays = has_sides(box, kMinProposalSide);
    const PrefixSum slot = block_prefix_sum(stays ? 1 : 0);
    if (stays) {
      candidates.boxes[list * wanted + count + slot.before] = box;
      candidates.ranks[list * wanted + count + slot.before] = best.ranks[i];
    }
    count += slot.total;
  }
  if (thread_index() == 0) candidates.counts[list] = count;
}

__global__ void __launch_bounds__(kRankingThreads)
    merge_kernel(const __grid_constant__ ProposalJob job, const Candidates candidates, const NmsJob nms) {
  const int64_t image = blockIdx.x;
  const int64_t first_list = image * job.grid.level_count;
  const auto rank_of = [&](int i) {
    const int level = i / nms.limit;
    if (i % nms.limit >= nms.kept_counts[first_list + level]) return Rank{kUnranked};
    const int candidate = level * nms.capacity + nms.kept[first_list * nms.limit + i];
    return with_index(candidates.ranks[first_list * nms.capacity + candidate], candidate);
  };
  const SortedRanks best = top_k(job.grid.level_count * nms.limit, job.options.count, rank_of);
  for (int i = thread_index(); i < job.options.count; i += kRankingThreads) {
    job.boxes[image * job.options.count + i] =
        i < best.count ? candidates.boxes[first_list * nms.capacity + index_of(best.ranks[i])] : Box{};
  }
  if (thread_index() == 0) job.counts[image] = best.count;
}

}  // namespace

void propose(const ProposalJob& job, Queue& queue) {
  const int levels = job.grid.level_count;
  const int top = job.options.top_per_level;
  Shortlists shortlists{};
  for (int level = 0; level < levels; ++level) {
    shortlists.first_chunk[level + 1] =
        shortlists.first_chunk[level] + divide_up(job.grid.levels[level].count(), kChunk);
  }
  const int chunks = shortlists.first_chunk[levels];
  shortlists.ranks = queue.scratch<Rank>(int64_t{job.images} * chunks * top);
  launch(shortlist_kernel, {job.images, chunks}, kRankingThreads, queue, job, shortlists);

  const int64_t lists = int64_t{job.images} * levels;
  const Candidates candidates{queue.scratch<Box>(lists * top), queue.scratch<Rank>(lists * top),
                              queue.scratch<int>(lists)};
  launch(decode_kernel, {job.images, levels}, kRankingThreads, queue, job, shortlists, candidates);

  NmsJob nms{};
  nms.lists = static_cast<int>(lists);
  nms.capacity = top;
  nms.boxes = candidates.boxes;
  nms.counts = candidates.counts;
  nms.threshold = job.options.nms_iou;
  nms.limit = smaller(top, job.options.count);
  nms.kept = queue.scratch<int>(lists * nms.limit);
  nms.kept_counts = queue.scratch<int>(lists);
  suppress(nms, queue);
  launch(merge_kernel, {job.images}, kRankingThreads, queue, job, candidates, nms);
}

}  // namespace frcnn::gpu
