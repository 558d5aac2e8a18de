// A block owns a tile of one map: it finds the ROIs and patches that touch it, adds their gradients in
// registers in the order of their indices, and writes the tile once. A warp has one row, and a lane some
// channels of it.

#include "ops/cuda/packs.cuh"

namespace frcnn::gpu {
namespace {

constexpr int kTile = 8;
constexpr int kThreads = kTile * kWarp;
constexpr int kBinGroup = 8;  // Bins are taken this many at a time in each direction.
constexpr int kRoiBatch = 16;

struct Footprint {
  int image;
  int map;
  IndexRange rows;
  IndexRange columns;
};

struct Tile {
  int image;
  int map;
  int top;
  int left;
  int channel;  // this thread's first

  __device__ bool meets(IndexRange rows, IndexRange columns) const {
    return rows.begin < top + kTile && rows.end > top && columns.begin < left + kTile && columns.end > left;
  }
};

// The shares of the tile's rows (direction 0) and columns (1) in one group of an ROI's bins.
struct alignas(16) TileWeights {
  float at[2][kBinGroup][kTile];
};

struct BinGroup {
  int first_y;
  int first_x;
};

__global__ void place_kernel(const __grid_constant__ PoolJob job, PlacedRoi<float>* rois,
                             Footprint* footprints) {
  const int index = static_cast<int>(blockIdx.x) * kThreads + thread_index();
  if (index >= job.roi_count) return;
  const PlacedRoi<float> roi = place_roi<float>(job, index);
  rois[index] = roi;
  footprints[index] = {roi.image, roi.map, roi.y.pixels(0, job.bins_y - 1), roi.x.pixels(0, job.bins_x - 1)};
}

FRCNN_HOST_DEVICE int tiles_of(const MapView& map) {
  return divide_up(map.height, kTile) * divide_up(map.width, kTile);
}

// The coarse maps have the most ROIs for each tile, so they go first.
__device__ __forceinline__ Tile own_tile(const PoolJob& job, int pack) {
  int index = static_cast<int>(blockIdx.x) / job.images;
  int map = job.map_count - 1;
  for (; index >= tiles_of(job.maps[map]); --map) index -= tiles_of(job.maps[map]);
  const int across = divide_up(job.maps[map].width, kTile);
  return {static_cast<int>(blockIdx.x) % job.images, map, index / across * kTile, index % across * kTile,
          (static_cast<int>(blockIdx.y) * kWarp + lane_index()) * pack};
}

// Lists in order the `index` of the threads that have a `hit`, and returns their number.
__device__ __forceinline__ int list_hits(bool hit, int index, int* hits) {
  const PrefixSum slot = block_prefix_sum(hit ? 1 : 0);
  if (hit) hits[slot.before] = index;
  __syncthreads();
  return slot.total;
}

__device__ __forceinline__ void fill_weights(const PoolJob& job, const Tile& tile,
                                             const PlacedRoi<float>* rois, const int* hits, int count,
                                             BinGroup group, TileWeights* weights) {
  constexpr int kPerDirection = kBinGroup * kTile;
  for (int item = thread_index(); item < count * 2 * kPerDirection; item += kThreads) {
    const int hit = item / (2 * kPerDirection);
    const int direction = item / kPerDirection % 2;
    const int slot = item / kTile % kBinGroup;
    const bool down = direction == 0;
    const RoiAxis<float> axis = down ? rois[hits[hit]].y : rois[hits[hit]].x;
    const int bin = (down ? group.first_y : group.first_x) + slot;
    const int pixel = (down ? tile.top : tile.left) + item % kTile;
    weights[hit].at[direction][slot][item % kTile] =
        bin < (down ? job.bins_y : job.bins_x) ? axis.weight(bin, pixel) : 0;
  }
}

// `gradient` points at this thread's channels in the group's first bin.
template <typename T, int kPack>
__device__ __forceinline__ void add_bins(const PoolJob& job, const T* gradient, const TileWeights& weights,
                                         bool has_channels, Floats<kPack> (&row)[kTile]) {
  // Lane b asks whether bin b reads this row, and whether it reads any of the columns.
  const int asked = lane_index() % kBinGroup;
  bool reads_columns = false;
#pragma unroll
  for (int x = 0; x < kTile; ++x) reads_columns = reads_columns || weights.at[1][asked][x] != 0;
  constexpr unsigned kGroupLanes = (1U << kBinGroup) - 1;
  const unsigned bins_y = __ballot_sync(kAllLanes, weights.at[0][asked][warp_index()] != 0) & kGroupLanes;
  const unsigned bins_x = __ballot_sync(kAllLanes, reads_columns) & kGroupLanes;
  if (bins_y == 0 || !has_channels) return;

  for (unsigned rest_x = bins_x; rest_x != 0; rest_x &= rest_x - 1) {
    const int bin_x = __ffs(static_cast<int>(rest_x)) - 1;
    Floats<kPack> column{};
    for (unsigned rest_y = bins_y; rest_y != 0; rest_y &= rest_y - 1) {
      const int bin_y = __ffs(static_cast<int>(rest_y)) - 1;
      column.add(load<kPack>(gradient + int64_t{bin_y * job.bins_x + bin_x} * job.channels),
                 weights.at[0][bin_y][warp_index()]);
    }
#pragma unroll
    for (int x = 0; x < kTile; ++x) {
      const float weight = weights.at[1][bin_x][x];
      if (weight != 0) row[x].add(column, weight);
    }
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void add_listed_rois(const PoolJob& job, const Tile& tile,
                                                const PlacedRoi<float>* rois, const int* hits, int count,
                                                Floats<kPack> (&row)[kTile]) {
  __shared__ TileWeights weights[kRoiBatch];
  for (BinGroup group{0, 0}; group.first_y < job.bins_y; group.first_y += kBinGroup) {
    for (group.first_x = 0; group.first_x < job.bins_x; group.first_x += kBinGroup) {
      fill_weights(job, tile, rois, hits, count, group, weights);
      __syncthreads();
      for (int i = 0; i < count; ++i) {
        const int64_t bin = (int64_t{hits[i]} * job.bins_y + group.first_y) * job.bins_x + group.first_x;
        add_bins(job, static_cast<const T*>(job.pooled) + bin * job.channels + tile.channel, weights[i],
                 tile.channel < job.channels, row);
      }
      __syncthreads();
    }
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void add_rois(const PoolJob& job, const Tile& tile, const PlacedRoi<float>* rois,
                                         const Footprint* footprints, int* hits,
                                         Floats<kPack> (&row)[kTile]) {
  const IndexRange range = rois_around(job, tile.image);
  for (int first = range.begin; first < range.end; first += kThreads) {
    const int index = first + thread_index();
    const Footprint print = index < range.end ? footprints[index] : Footprint{-1, 0, {}, {}};
    const bool hit =
        print.image == tile.image && print.map == tile.map && tile.meets(print.rows, print.columns);
    const int count = list_hits(hit, index, hits);
    for (int done = 0; done < count; done += kRoiBatch) {
      add_listed_rois<T>(job, tile, rois, hits + done, smaller(count - done, kRoiBatch), row);
    }
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void add_patch(const PoolJob& job, const Tile& tile, int64_t patch,
                                          Floats<kPack> (&row)[kTile]) {
  const AnchorPlace place = job.places[patch];
  const int size = job.patch_size;
  const int cell_y = tile.top + warp_index() - place.y + size / 2;
  if (cell_y < 0 || cell_y >= size || tile.channel >= job.channels) return;
  const T* cells =
      static_cast<const T*>(job.patches) + (patch * size + cell_y) * size * job.channels + tile.channel;
#pragma unroll
  for (int x = 0; x < kTile; ++x) {
    const int cell_x = tile.left + x - place.x + size / 2;
    if (cell_x >= 0 && cell_x < size) row[x].add(load<kPack>(cells + cell_x * job.channels), 1);
  }
}

template <typename T, int kPack>
__device__ __forceinline__ void add_patches(const PoolJob& job, const Tile& tile, int* hits,
                                            Floats<kPack> (&row)[kTile]) {
  const int64_t base = int64_t{tile.image} * job.places_per_image;
  const int reach = job.patch_size / 2;
  for (int first = 0; first < job.places_per_image; first += kThreads) {
    const int index = first + thread_index();
    const AnchorPlace place =
        index < job.places_per_image ? job.places[base + index] : AnchorPlace{-1, 0, 0, 0};
    const bool hit =
        place.level == tile.map && is_on_a_map(place, job) &&
        tile.meets({place.y - reach, place.y + reach + 1}, {place.x - reach, place.x + reach + 1});
    const int count = list_hits(hit, index, hits);
    for (int i = 0; i < count; ++i) add_patch<T>(job, tile, base + hits[i], row);
  }
}

template <typename T, int kPack>
__global__ void __launch_bounds__(kThreads, 2)
    gather_kernel(const __grid_constant__ PoolJob job, const PlacedRoi<float>* rois,
                  const Footprint* footprints) {
  __shared__ int hits[kThreads];
  const Tile tile = own_tile(job, kPack);
  Floats<kPack> row[kTile] = {};
  add_rois<T>(job, tile, rois, footprints, hits, row);
  add_patches<T>(job, tile, hits, row);

  const MapView& map = job.maps[tile.map];
  const int y = tile.top + warp_index();
  if (y >= map.height || tile.channel >= job.channels) return;
  const int64_t pixel = (int64_t{tile.image} * map.height + y) * map.width + tile.left;
  T* out = static_cast<T*>(map.data) + pixel * job.channels + tile.channel;
#pragma unroll
  for (int x = 0; x < kTile; ++x) {
    if (tile.left + x >= map.width) continue;
    if (map.adds) {
      bool changes = false;
#pragma unroll
      for (int i = 0; i < kPack; ++i) changes = changes || row[x].at[i] != 0;
      if (!changes) continue;
      row[x].add(load<kPack>(out + x * job.channels), 1);
    }
    store(out + x * job.channels, row[x]);
  }
}

}  // namespace

void pool_backward(const PoolJob& job, Queue& queue) {
  auto* rois = queue.scratch<PlacedRoi<float>>(job.roi_count);
  auto* footprints = queue.scratch<Footprint>(job.roi_count);
  launch(place_kernel, {divide_up(job.roi_count, kThreads)}, kThreads, queue, job, rois, footprints);
  int tiles = 0;
  for (int map = 0; map < job.map_count; ++map) tiles += tiles_of(job.maps[map]);
  with_channel_packs(job, [&](auto element, auto pack) {
    constexpr int kPack = decltype(pack)::value;
    launch(gather_kernel<decltype(element), kPack>,
           {tiles * job.images, divide_up(job.channels, kPack * kWarp)}, kThreads, queue, job, rois,
           footprints);
  });
}

}  // namespace frcnn::gpu
