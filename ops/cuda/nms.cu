// The first kernel marks, for each box, the better boxes that would suppress it. The second walks down each
// list a warp's worth of boxes at a time, and so never leaves the device.

#include "ops/cuda/block.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kTile = 128;
constexpr int kWalkThreads = 512;

// [lists, words, capacity]: bit b of word w of box i says that box 32 * w + b is better and overlaps it too
// much. Words beyond a box's own are never written or read.
struct Overlaps {
  unsigned* bits;
  int words;
  int capacity;

  __device__ unsigned& at(int64_t list, int word, int box) const {
    return bits[(list * words + word) * capacity + box];
  }
};

__global__ void __launch_bounds__(kTile) overlap_kernel(const NmsJob job, const Overlaps overlaps) {
  __shared__ Box rivals[kTile];
  const int64_t list = blockIdx.x;
  const int first_box = static_cast<int>(blockIdx.y) * kTile;
  const int first_rival = static_cast<int>(blockIdx.z) * kTile;
  const int count = bounded(job.counts[list], job.capacity);
  if (first_rival > first_box || first_box >= count) return;
  const Box* boxes = static_cast<const Box*>(job.boxes) + list * job.capacity;
  rivals[thread_index()] = boxes[smaller(first_rival + thread_index(), count - 1)];
  __syncthreads();

  const int index = first_box + thread_index();
  if (index >= count) return;
  const Box box = boxes[index];
  const auto threshold = static_cast<float>(job.threshold);
  for (int offset = 0; offset < kTile && first_rival + offset <= index; offset += kWarp) {
    unsigned word = 0;
#pragma unroll 8
    for (int bit = 0; bit < kWarp; ++bit) word |= iou(rivals[offset + bit], box) > threshold ? 1U << bit : 0U;
    const int better = index - first_rival - offset;
    overlaps.at(list, (first_rival + offset) / kWarp, index) =
        better < kWarp ? word & ((1U << better) - 1) : word;
  }
}

// Which of a warp's boxes survive each other. Each round settles at least one more lane, and most settle at
// once.
__device__ __forceinline__ unsigned settle(bool alive, unsigned suppressors) {
  unsigned survivors = __ballot_sync(kAllLanes, alive);
  while (true) {
    const unsigned next = __ballot_sync(kAllLanes, alive && (suppressors & survivors) == 0);
    if (next == survivors) return survivors;
    survivors = next;
  }
}

// `all_survivors` is [lists, words], a bit for each box.
__global__ void __launch_bounds__(kWalkThreads)
    walk_kernel(const NmsJob job, const Overlaps overlaps, unsigned* all_survivors) {
  __shared__ unsigned suppressed[kWalkThreads / kWarp];
  const int64_t list = blockIdx.x;
  const int count = bounded(job.counts[list], job.capacity);
  unsigned* survivors = all_survivors + list * overlaps.words;
  int* kept = job.kept + list * job.limit;
  int kept_count = 0;
  for (int word = 0; word * kWarp < count && kept_count < job.limit; ++word) {
    const int index = word * kWarp + lane_index();
    const int box = smaller(index, count - 1);
    const unsigned within_word = overlaps.at(list, word, box);
    unsigned hits = 0;
    for (int earlier = warp_index(); earlier < word; earlier += warp_count()) {
      hits |= overlaps.at(list, earlier, box) & survivors[earlier];
    }
    const unsigned lanes_hit = __ballot_sync(kAllLanes, hits != 0);
    if (lane_index() == 0) suppressed[warp_index()] = lanes_hit;
    __syncthreads();
    if (warp_index() == 0) {
      unsigned gone = 0;
      for (const unsigned lanes : suppressed) gone |= lanes;
      const unsigned own_bit = 1U << lane_index();
      const unsigned alive = settle(index < count && (gone & own_bit) == 0, within_word);
      const int slot = kept_count + __popc(alive & (own_bit - 1));
      if ((alive & own_bit) != 0 && slot < job.limit) kept[slot] = index;
      if (lane_index() == 0) survivors[word] = alive;
    }
    __syncthreads();
    kept_count = smaller(kept_count + __popc(survivors[word]), job.limit);
  }
  for (int slot = kept_count + thread_index(); slot < job.limit; slot += kWalkThreads) kept[slot] = 0;
  if (thread_index() == 0) job.kept_counts[list] = kept_count;
}

}  // namespace

void suppress(const NmsJob& job, Queue& queue) {
  const int words = divide_up(job.capacity, kWarp);
  const int tiles = divide_up(job.capacity, kTile);
  const int64_t all_words = int64_t{job.lists} * words;
  const Overlaps overlaps{queue.scratch<unsigned>(all_words * job.capacity), words, job.capacity};
  launch(overlap_kernel, {job.lists, tiles, tiles}, kTile, queue, job, overlaps);
  launch(walk_kernel, {job.lists}, kWalkThreads, queue, job, overlaps, queue.scratch<unsigned>(all_words));
}

}  // namespace frcnn::gpu
