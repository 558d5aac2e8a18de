#pragma once

#include "ops/anchor_grid.h"
#include "ops/jobs/ranking.h"
#include "ops/options.h"

// ROIAlign (He et al., 2017) on the levels of an FPN (Lin et al., 2017).

namespace frcnn {

struct MapView {
  void* data;  // [N, height, width, C]
  int height;
  int width;
  double scale;  // map pixels for each pixel of a box
  bool adds;     // It holds a gradient already, to which the backward pass adds.
};

// ROIAlign and patches. The forward pass reads the maps and writes all of `pooled` and `patches`. The
// backward pass reads gradients from those two and writes all of every map.
struct PoolJob {
  ElementType type;
  int images;
  int channels;
  int map_count;
  MapView maps[kMaxLevels];

  int first_level;
  int pooled_maps;
  int bins_y;
  int bins_x;
  int sampling_ratio;
  bool aligned;
  float margin;

  int roi_count;
  const void* boxes;        // [roi_count, 4] of the type's SumOf
  const int* counts;        // [N]: each image owns roi_count / N rows, of which these are real; or null
  const int* image_of_roi;  // [roi_count], where `counts` is null
  void* pooled;             // [roi_count, bins_y, bins_x, C]

  int places_per_image;
  int patch_size;
  const AnchorPlace* places;  // [N, places_per_image]
  void* patches;              // [N * places_per_image, patch_size, patch_size, C]
};

// Where a sample falls between two pixels.
template <typename Real>
struct Interpolation {
  int low;
  int high;
  Real low_weight;
  Real high_weight;
};

struct IndexRange {
  int begin;
  int end;
};

// One direction of an ROI on its map. A sample's weight is the product of its weights in the two directions.
template <typename Real>
struct RoiAxis {
  static constexpr int kMaxSamples = 1 << 20;
  static constexpr float kMaxSize = 1e30F;  // Keeps every position finite.

  Real start;
  Real bin_size;
  int samples;  // in each bin; 0 for an ROI that is not finite
  int extent;   // of the map

  FRCNN_HOST_DEVICE static RoiAxis spanning(Real from, Real to, int bins, int extent, const PoolJob& job) {
    const Real offset = job.aligned ? Real{0.5} : Real{0};
    const Real start = from - offset;
    const Real size = to - offset - start;
    const Real bin_size = (job.aligned ? size : larger(size, Real{1})) / static_cast<Real>(bins);
    if (!(size > -kMaxSize && size < kMaxSize)) return {0, 0, 0, extent};
    const Real adaptive = std::ceil(smaller(larger(bin_size, Real{0}), static_cast<Real>(kMaxSamples)));
    return {start, bin_size, job.sampling_ratio > 0 ? job.sampling_ratio : static_cast<int>(adaptive),
            extent};
  }

  FRCNN_HOST_DEVICE Real bin_start(int bin) const { return start + static_cast<Real>(bin) * bin_size; }

  // Holds every sample of `bin` from `low` to `high`, so that an ROI far larger than its map costs no more
  // than the map.
  FRCNN_HOST_DEVICE IndexRange samples_between(int bin, int low, int high) const {
    if (samples <= 4 || bin_size < 1) return {0, samples};
    const auto count = static_cast<Real>(samples);
    const Real first = (static_cast<Real>(low) - bin_start(bin)) / bin_size * count - 2;
    const Real last = (static_cast<Real>(high) - bin_start(bin)) / bin_size * count + 2;
    return {static_cast<int>(smaller(larger(first, Real{0}), count)),
            static_cast<int>(smaller(larger(last, Real{0}), count))};
  }

  FRCNN_HOST_DEVICE Real position(int bin, int sample) const {
    return bin_start(bin) + (static_cast<Real>(sample) + Real{0.5}) * bin_size / static_cast<Real>(samples);
  }

  FRCNN_HOST_DEVICE Real inside(Real place) const {
    return smaller(larger(place, Real{0}), static_cast<Real>(extent - 1));
  }

  // The weights include the bin's averaging, and are both zero for a sample outside the map.
  FRCNN_HOST_DEVICE Interpolation<Real> at(int bin, int sample) const {
    const Real place = position(bin, sample);
    if (!(place >= -1 && place <= static_cast<Real>(extent))) return {0, 0, 0, 0};
    const int low = static_cast<int>(inside(place));
    const Real fraction = inside(place) - static_cast<Real>(low);
    const Real share = 1 / static_cast<Real>(samples);
    return {low, smaller(low + 1, extent - 1), (1 - fraction) * share, fraction * share};
  }

  // Holds every pixel that the bins from `first_bin` to `last_bin` read.
  FRCNN_HOST_DEVICE IndexRange pixels(int first_bin, int last_bin) const {
    if (samples == 0) return {0, 0};
    const auto first = static_cast<int>(inside(position(first_bin, 0)));
    const auto last = static_cast<int>(inside(position(last_bin, samples - 1)));
    return {smaller(first, last), smaller(larger(first, last) + 2, extent)};
  }

  // The share of `pixel` in `bin`, over all samples.
  FRCNN_HOST_DEVICE Real weight(int bin, int pixel) const {
    Real sum = 0;
    const IndexRange near = samples_between(bin, pixel - 1, pixel + 1);
    for (int sample = near.begin; sample < near.end; ++sample) {
      const Interpolation<Real> tap = at(bin, sample);
      sum += (tap.low == pixel ? tap.low_weight : 0) + (tap.high == pixel ? tap.high_weight : 0);
    }
    return sum;
  }
};

template <typename Real, typename Axis = RoiAxis<Real>>
struct PlacedRoi {
  int image;  // -1 for padding
  int map;
  Axis y;
  Axis x;
};

FRCNN_HOST_DEVICE int map_for_area(float area, const PoolJob& job) {
  const float level = ::floorf(kCanonicalLevel + ::log2f(::sqrtf(area) / kCanonicalSize) + kLevelEpsilon);
  const float map = level - static_cast<float>(job.first_level);
  return map > 0 ? static_cast<int>(smaller(map, static_cast<float>(job.pooled_maps - 1))) : 0;
}

// -1 for padding, and for an image that does not exist.
FRCNN_HOST_DEVICE int owner_of_roi(const PoolJob& job, int roi) {
  if (job.counts == nullptr) {
    const int image = job.image_of_roi[roi];
    return image >= 0 && image < job.images ? image : -1;
  }
  const int per_image = job.roi_count / job.images;
  return roi % per_image < job.counts[roi / per_image] ? roi / per_image : -1;
}

// Holds every ROI of `image`.
FRCNN_HOST_DEVICE IndexRange rois_around(const PoolJob& job, int image) {
  if (job.counts == nullptr) return {0, job.roi_count};
  const int per_image = job.roi_count / job.images;
  return {image * per_image, (image + 1) * per_image};
}

// The bins of padding are empty.
template <typename Real, typename Axis = RoiAxis<Real>>
FRCNN_HOST_DEVICE PlacedRoi<Real, Axis> place_roi(const PoolJob& job, int roi) {
  const int image = owner_of_roi(job, roi);
  if (image < 0) return {-1, 0, {}, {}};
  BasicBox<Real> box = static_cast<const BasicBox<Real>*>(job.boxes)[roi];
  if (job.margin != 0) {
    const Real across = job.margin * box.width(), down = job.margin * box.height();
    box = {box.x1 - across, box.y1 - down, box.x2 + across, box.y2 + down};
  }
  const int map = map_for_area(static_cast<float>(box.area()), job);
  const MapView& view = job.maps[map];
  const auto scale = static_cast<Real>(view.scale);
  return {image, map, Axis::spanning(box.y1 * scale, box.y2 * scale, job.bins_y, view.height, job),
          Axis::spanning(box.x1 * scale, box.x2 * scale, job.bins_x, view.width, job)};
}

// False for padding.
FRCNN_HOST_DEVICE bool is_on_a_map(const AnchorPlace& place, const PoolJob& job) {
  return place.level >= 0 && place.level < job.map_count && place.y >= 0 &&
         place.y < job.maps[place.level].height && place.x >= 0 && place.x < job.maps[place.level].width;
}

// The channels that cell `cell` of patch `patch` copies, or null where it is zero.
template <typename T>
FRCNN_HOST_DEVICE const T* patch_source(const PoolJob& job, int patch, int cell) {
  const AnchorPlace place = job.places[patch];
  if (!is_on_a_map(place, job)) return nullptr;
  const MapView& map = job.maps[place.level];
  const int y = place.y + cell / job.patch_size - job.patch_size / 2;
  const int x = place.x + cell % job.patch_size - job.patch_size / 2;
  if (y < 0 || y >= map.height || x < 0 || x >= map.width) return nullptr;
  const int64_t image = patch / job.places_per_image;
  return static_cast<const T*>(map.data) + ((image * map.height + y) * map.width + x) * job.channels;
}

}  // namespace frcnn
