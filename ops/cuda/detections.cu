// A block for each image and class runs NMS by picking the best candidate left, again and again. That takes
// no sorting and no matrix of overlaps, and ends at once for the many classes that have no candidate.

#include "ops/cuda/top_k.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kRowThreads = 64;
constexpr int kRoisPerThread = kMaxCandidates / kRankingThreads;

__global__ void delta_kernel(const DetectionJob job) {
  const int row = static_cast<int>(blockIdx.x) * kRowThreads + thread_index();
  if (row < job.images * job.rois) job.write_decoded(row);
}

__global__ void softmax_kernel(const DetectionJob job, Softmax* rows) {
  const int64_t row = int64_t{blockIdx.x} * kRowThreads + thread_index();
  if (row < job.row(job.images, 0)) rows[row] = job.softmax(row);
}

// `survivors` is [N, classes, max_detections].
__global__ void __launch_bounds__(kRankingThreads)
    class_kernel(const DetectionJob job, const Softmax* rows, Rank* survivors) {
  __shared__ Box winner;
  const int image = static_cast<int>(blockIdx.x) / job.classes;
  const int label = static_cast<int>(blockIdx.x) % job.classes;
  const int count = bounded(job.proposal_counts[image], job.rois);
  Rank ranks[kRoisPerThread];
  Box boxes[kRoisPerThread];
#pragma unroll
  for (int i = 0; i < kRoisPerThread; ++i) {
    const int roi = i * kRankingThreads + thread_index();
    ranks[i] = roi < count ? job.rank(image, roi, label, rows) : Rank{kUnranked};
    boxes[i] = ranks[i] != kUnranked ? job.box(image, roi, label) : Box{};
  }

  const int limit = job.options.max_detections;
  Rank* out = survivors + int64_t{blockIdx.x} * limit;
  int kept = 0;
  for (; kept < limit; ++kept) {
    Rank best = kUnranked;
#pragma unroll
    for (const Rank rank : ranks) best = larger(best, rank);
    best = block_reduce(best, [](Rank a, Rank b) { return larger(a, b); });
    if (best == kUnranked) break;
    const auto winning_roi = static_cast<int>(index_of(best) / job.classes);
#pragma unroll
    for (int i = 0; i < kRoisPerThread; ++i) {
      if (ranks[i] != best) continue;
      winner = boxes[i];
      out[kept] = best;
      ranks[i] = kUnranked;
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRoisPerThread; ++i) {
      const int roi = i * kRankingThreads + thread_index();
      if (ranks[i] != kUnranked &&
          job.overlap(image, winning_roi, winner, roi, boxes[i]) > job.options.nms_iou)
        ranks[i] = kUnranked;
    }
  }
  for (int slot = kept + thread_index(); slot < limit; slot += kRankingThreads) out[slot] = kUnranked;
}

__global__ void __launch_bounds__(kRankingThreads, 1)
    choose_kernel(const DetectionJob job, const Softmax* rows, const Rank* survivors) {
  const auto image = static_cast<int>(blockIdx.x);
  const int limit = job.options.max_detections;
  const Rank* own = survivors + int64_t{image} * job.classes * limit;
  const SortedRanks best = top_k(job.classes * limit, limit, [&](int i) { return own[i]; });
  for (int slot = thread_index(); slot < limit; slot += kRankingThreads) {
    job.write(image, slot, slot < best.count ? best.ranks[slot] : Rank{kUnranked}, rows);
  }
  if (thread_index() == 0) job.counts[image] = best.count;
}

}  // namespace

void apply_deltas(const DetectionJob& job, Queue& queue) {
  launch(delta_kernel, {divide_up(int64_t{job.images} * job.rois, kRowThreads)}, kRowThreads, queue, job);
}

void detect(const DetectionJob& job, Queue& queue) {
  const int64_t row_count = job.row(job.images, 0);
  auto* rows = queue.scratch<Softmax>(row_count);
  auto* survivors = queue.scratch<Rank>(int64_t{job.images} * job.classes * job.options.max_detections);
  launch(softmax_kernel, {divide_up(row_count, kRowThreads)}, kRowThreads, queue, job, rows);
  launch(class_kernel, {job.images * job.classes}, kRankingThreads, queue, job, rows, survivors);
  launch(choose_kernel, {job.images}, kRankingThreads, queue, job, rows, survivors);
}

}  // namespace frcnn::gpu
