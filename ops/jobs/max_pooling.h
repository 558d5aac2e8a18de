#pragma once

#include "ops/jobs/pooling.h"

namespace frcnn {

// Fast R-CNN's ROI pooling (Girshick, 2015). The forward pass writes `pool.pooled` and `argmax`. The backward
// pass adds the gradients in `pool.pooled` to what the maps hold.
struct MaxPoolJob {
  PoolJob pool;
  int* argmax;  // shaped as `pool.pooled`: y * width + x of each maximum, or -1 for an empty bin
};

// One direction of an ROI that is rounded to whole pixels, both ends included.
template <typename Real>
struct RoundedAxis {
  int start;
  Real bin_size;
  int extent;  // of the map

  FRCNN_HOST_DEVICE static RoundedAxis spanning(Real from, Real to, int bins, int extent,
                                                const PoolJob& /*job*/) {
    const int length = larger(nearest(to) - nearest(from) + 1, 1);
    return {nearest(from), static_cast<Real>(length) / static_cast<Real>(bins), extent};
  }

  // Bounded, for NaN too.
  FRCNN_HOST_DEVICE static int nearest(Real place) {
    return static_cast<int>(std::round(smaller(Real{1 << 22}, larger(Real{-(1 << 22)}, place))));
  }

  FRCNN_HOST_DEVICE IndexRange pixels(int bin) const {
    const auto begin = static_cast<int>(std::floor(static_cast<Real>(bin) * bin_size));
    const auto end = static_cast<int>(std::ceil(static_cast<Real>(bin + 1) * bin_size));
    return {larger(start + begin, 0), smaller(start + end, extent)};
  }
};

// The channels that one thread takes.
struct ChannelSlice {
  int first;
  int step;
};

// Of equal values the first wins.
template <typename T>
FRCNN_HOST_DEVICE void pool_maxima(const MaxPoolJob& job, int roi, int bin, ChannelSlice slice) {
  const PoolJob& pool = job.pool;
  const auto placed = place_roi<SumOf<T>, RoundedAxis<SumOf<T>>>(pool, roi);
  const MapView& map = pool.maps[placed.map];
  const IndexRange rows = placed.y.pixels(bin / pool.bins_x);
  const IndexRange columns = placed.x.pixels(bin % pool.bins_x);
  const int64_t first_pixel = int64_t{placed.image} * map.height * map.width;
  const int64_t out = (int64_t{roi} * pool.bins_y * pool.bins_x + bin) * pool.channels;
  for (int channel = slice.first; channel < pool.channels; channel += slice.step) {
    SumOf<T> best = 0;
    int winner = -1;
    for (int y = rows.begin; y < rows.end; ++y) {
      for (int pixel = y * map.width + columns.begin; pixel < y * map.width + columns.end; ++pixel) {
        const auto value =
            widen(static_cast<const T*>(map.data)[(first_pixel + pixel) * pool.channels + channel]);
        if (winner >= 0 && !(value > best)) continue;
        best = value;
        winner = pixel;
      }
    }
    static_cast<T*>(pool.pooled)[out + channel] = narrow<T>(best);
    job.argmax[out + channel] = winner;
  }
}

// Gathers the gradient of one of the N * height rows of a map, in the order of the ROIs, so it needs no
// atomics. `sums` has room for the row.
template <typename T>
FRCNN_HOST_DEVICE void unpool_row(const MaxPoolJob& job, int map_index, int row, ChannelSlice slice,
                                  SumOf<T>* sums) {
  const PoolJob& pool = job.pool;
  const MapView& map = pool.maps[map_index];
  const int y = row % map.height;
  const int size = map.width * pool.channels;
  T* gradients = static_cast<T*>(map.data) + int64_t{row} * size;
  for (int first = 0; first < size; first += pool.channels) {
    for (int i = first + slice.first; i < first + pool.channels; i += slice.step)
      sums[i] = widen(gradients[i]);
  }
  const IndexRange rois = rois_around(pool, row / map.height);
  for (int roi = rois.begin; roi < rois.end; ++roi) {
    const auto placed = place_roi<SumOf<T>, RoundedAxis<SumOf<T>>>(pool, roi);
    if (placed.image != row / map.height || placed.map != map_index) continue;
    for (int bin_y = 0; bin_y < pool.bins_y; ++bin_y) {
      const IndexRange rows = placed.y.pixels(bin_y);
      if (y < rows.begin || y >= rows.end) continue;
      for (int bin_x = 0; bin_x < pool.bins_x; ++bin_x) {
        const int64_t in = ((int64_t{roi} * pool.bins_y + bin_y) * pool.bins_x + bin_x) * pool.channels;
        for (int channel = slice.first; channel < pool.channels; channel += slice.step) {
          const int x = job.argmax[in + channel] - y * map.width;
          if (x < 0 || x >= map.width) continue;
          sums[x * pool.channels + channel] += widen(static_cast<const T*>(pool.pooled)[in + channel]);
        }
      }
    }
  }
  for (int first = 0; first < size; first += pool.channels) {
    for (int i = first + slice.first; i < first + pool.channels; i += slice.step)
      gradients[i] = narrow<T>(sums[i]);
  }
}

}  // namespace frcnn
