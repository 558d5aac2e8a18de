// One launch: a block for each ROI, then a block for each patch. Neighbouring threads take neighbouring
// channels.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kThreads = 256;
constexpr int kTableBins = 16;
constexpr int kTablePixels = 56;  // A seventh of the widest usual map, for long thin ROIs.
constexpr int kThreadsPerBin = kThreads / (2 * kTableBins);

// The weights of one direction of an ordinary ROI, worked out once for all of the block's threads.
struct WeightTable {
  IndexRange ranges[kTableBins];
  float weights[kTableBins][kTablePixels];

  __device__ IndexRange pixels(int bin) const { return ranges[bin]; }
  __device__ float weight(int bin, IndexRange range, int pixel) const {
    return weights[bin][pixel - range.begin];
  }
};

// The same for an ROI that the table cannot hold, worked out at each use.
struct WeightFormula {
  RoiAxis<float> axis;

  __device__ IndexRange pixels(int bin) const { return axis.pixels(bin, bin); }
  __device__ float weight(int bin, IndexRange /*range*/, int pixel) const { return axis.weight(bin, pixel); }
};

// Returns whether both directions fit.
__device__ __forceinline__ bool fill_tables(const PoolJob& job, const PlacedRoi<float>& roi,
                                            WeightTable* tables) {
  const int direction = thread_index() / (kTableBins * kThreadsPerBin);
  const int bin = thread_index() / kThreadsPerBin % kTableBins;
  const int first = thread_index() % kThreadsPerBin;
  const RoiAxis<float> axis = direction == 0 ? roi.y : roi.x;
  const int bins = direction == 0 ? job.bins_y : job.bins_x;
  const IndexRange range = bin < bins ? axis.pixels(bin, bin) : IndexRange{0, 0};
  const bool fits = bins <= kTableBins && range.end - range.begin <= kTablePixels;
  if (first == 0) tables[direction].ranges[bin] = range;
  for (int pixel = range.begin + first; fits && pixel < range.end; pixel += kThreadsPerBin) {
    tables[direction].weights[bin][pixel - range.begin] = axis.weight(bin, pixel);
  }
  return __syncthreads_and(fits) != 0;
}

// A thread has kLoads pixels of a row in flight at once.
template <typename T, int kPack, int kLoads, typename Weights>
__device__ __forceinline__ void pool_bins(const PoolJob& job, const T* image, int width, const Weights& down,
                                          const Weights& across, T* out) {
  const int packs = job.channels / kPack;
  for (int item = thread_index(); item < job.bins_y * job.bins_x * packs; item += kThreads) {
    const int bin = item / packs;
    const int bin_y = bin / job.bins_x;
    const int bin_x = bin % job.bins_x;
    const IndexRange rows = down.pixels(bin_y);
    const IndexRange columns = across.pixels(bin_x);
    Floats<kPack> sums{};
    for (int y = rows.begin; y < rows.end; ++y) {
      const float row_weight = down.weight(bin_y, rows, y);
      if (row_weight == 0) continue;
      const T* pixel = image + (int64_t{y} * width + columns.begin) * job.channels + item % packs * kPack;
      for (int x = columns.begin; x < columns.end; x += kLoads, pixel += kLoads * job.channels) {
        float weights[kLoads];
        typename Pack<T, kPack>::Words words[kLoads] = {};
#pragma unroll
        for (int i = 0; i < kLoads; ++i) {
          weights[i] = x + i < columns.end ? row_weight * across.weight(bin_x, columns, x + i) : 0.0F;
          if (weights[i] != 0) words[i] = fetch<kPack>(pixel + i * job.channels);
        }
#pragma unroll
        for (int i = 0; i < kLoads; ++i) sums.add(unpack<kPack, T>(words[i]), weights[i]);
      }
    }
    store(out + int64_t{item} * kPack, sums);
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void pool_roi(const PoolJob& job, int index) {
  __shared__ WeightTable tables[2];
  const PlacedRoi<float> roi = place_roi<float>(job, index);
  const MapView& map = job.maps[roi.map];
  const T* image =
      static_cast<const T*>(map.data) + int64_t{larger(roi.image, 0)} * map.height * map.width * job.channels;
  T* out = static_cast<T*>(job.pooled) + int64_t{index} * job.bins_y * job.bins_x * job.channels;
  if (fill_tables(job, roi, tables)) {
    pool_bins<T, kPack, sizeof(T) == 2 ? 4 : 2>(job, image, map.width, tables[0], tables[1], out);
  } else {
    pool_bins<T, kPack, 1>(job, image, map.width, WeightFormula{roi.y}, WeightFormula{roi.x}, out);
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void copy_patch(const PoolJob& job, int patch) {
  const int packs = job.channels / kPack;
  const int items = job.patch_size * job.patch_size * packs;
  for (int item = thread_index(); item < items; item += kThreads) {
    const T* source = patch_source<T>(job, patch, item / packs);
    store(static_cast<T*>(job.patches) + (int64_t{patch} * items + item) * kPack,
          source != nullptr ? load<kPack>(source + item % packs * kPack) : Floats<kPack>{});
  }
}

template <typename T, int kPack>
__global__ void __launch_bounds__(kThreads, 3) pool_kernel(const __grid_constant__ PoolJob job) {
  const auto index = static_cast<int>(blockIdx.x);
  if (index < job.roi_count) {
    pool_roi<T, kPack>(job, index);
  } else {
    copy_patch<T, kPack>(job, index - job.roi_count);
  }
}

}  // namespace

void pool_forward(const PoolJob& job, Queue& queue) {
  const Grid grid{job.roi_count + job.images * job.places_per_image};
  with_channel_packs(job, [&](auto element, auto pack) {
    launch(pool_kernel<decltype(element), decltype(pack)::value>, grid, kThreads, queue, job);
  });
}

}  // namespace frcnn::gpu
