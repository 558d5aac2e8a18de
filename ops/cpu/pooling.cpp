#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>
#include <vector>

#include "ops/cpu/machine.h"
#include "ops/kernels.h"

namespace frcnn::cpu {
namespace {

constexpr int kRoisPerTask = 12;
constexpr int kPatchesPerTask = 64;
constexpr int kStripRows = 4;

template <typename Real>
struct Tap {
  int index;
  Real weight;
};

// For each bin along one direction of an ROI, the pixels that it reads and their summed weights. Neighbouring
// samples share pixels, so this about halves the reads in each direction.
template <typename Real>
class BinTaps {
 public:
  BinTaps() = default;

  BinTaps(const RoiAxis<Real>& axis, int bins) : begins_(bins + 1) {
    taps_.reserve(4 * static_cast<size_t>(bins));
    for (int bin = 0; bin < bins; ++bin) {
      const IndexRange samples = axis.samples_between(bin, -1, axis.extent);
      for (int sample = samples.begin; sample < samples.end; ++sample) {
        const Interpolation<Real> at = axis.at(bin, sample);
        add(bin, at.low, at.low_weight);
        add(bin, at.high, at.high_weight);
      }
      begins_[bin + 1] = taps_.size();
    }
  }

  std::span<const Tap<Real>> of(int bin) const {
    return {taps_.data() + begins_[bin], taps_.data() + begins_[bin + 1]};
  }

  bool reaches(IndexRange pixels) const { return lowest_ < pixels.end && highest_ >= pixels.begin; }

 private:
  void add(int bin, int pixel, Real weight) {
    if (weight == 0) return;
    for (size_t i = taps_.size(); i > begins_[bin] && i + 2 > taps_.size(); --i) {
      if (taps_[i - 1].index == pixel) {
        taps_[i - 1].weight += weight;
        return;
      }
    }
    taps_.push_back({pixel, weight});
    lowest_ = std::min(lowest_, pixel);
    highest_ = std::max(highest_, pixel);
  }

  std::vector<Tap<Real>> taps_;
  std::vector<size_t> begins_;
  int lowest_ = INT32_MAX;
  int highest_ = -1;
};

template <typename Real>
struct RoiTaps {
  int image = -1;
  int map = 0;
  BinTaps<Real> y;
  BinTaps<Real> x;
};

template <typename Real>
RoiTaps<Real> taps_of(const PoolJob& job, int roi) {
  const PlacedRoi<Real> placed = place_roi<Real>(job, roi);
  return {placed.image, placed.map, {placed.y, job.bins_y}, {placed.x, job.bins_x}};
}

// Calls `body(width, first)` for runs of channels whose sums fit in registers.
template <typename Body>
void for_channel_runs(int channels, const Body& body) {
  int first = 0;
  for (; first + 64 <= channels; first += 64) body(std::integral_constant<int, 64>{}, first);
  for (; first + 16 <= channels; first += 16) body(std::integral_constant<int, 16>{}, first);
  for (; first < channels; ++first) body(std::integral_constant<int, 1>{}, first);
}

template <typename T>
void add_scaled(SumOf<T>* sums, const T* values, SumOf<T> weight, int count) {
#pragma omp simd
  for (int i = 0; i < count; ++i) sums[i] += weight * widen(values[i]);
}

template <typename T>
void store(T* out, const SumOf<T>* sums, int64_t count) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = narrow<T>(sums[i]);
}

template <typename T>
void pool_roi(const PoolJob& job, const RoiTaps<SumOf<T>>& roi, T* out) {
  const MapView& map = job.maps[roi.map];
  const int64_t channels = job.channels;
  const int64_t row_size = map.width * channels;
  const T* image = static_cast<const T*>(map.data) + std::max(roi.image, 0) * row_size * map.height;
  for (int bin_y = 0; bin_y < job.bins_y; ++bin_y) {
    for (int bin_x = 0; bin_x < job.bins_x; ++bin_x, out += channels) {
      for_channel_runs(job.channels, [&](auto width, int first) {
        SumOf<T> sums[width()] = {};
        for (const auto& y : roi.y.of(bin_y)) {
          const T* row = image + y.index * row_size + first;
          for (const auto& x : roi.x.of(bin_x)) {
            add_scaled(sums, row + x.index * channels, y.weight * x.weight, width());
          }
        }
        for (int i = 0; i < width(); i += 64 / sizeof(T)) prefetch_to_l2(out + 4 * channels + first + i);
        store(out + first, sums, width());
      });
    }
  }
}

template <typename T>
void copy_patch(const PoolJob& job, int patch) {
  const int cells = job.patch_size * job.patch_size;
  T* out = static_cast<T*>(job.patches) + int64_t{patch} * cells * job.channels;
  for (int cell = 0; cell < cells; ++cell, out += job.channels) {
    if (const T* source = patch_source<T>(job, patch, cell)) {
      std::copy_n(source, job.channels, out);
    } else {
      std::fill_n(out, job.channels, T{});
    }
  }
}

// The ROIs in bands across each map, so that one finds many of its cells in the cache from those before it.
template <typename Real>
std::vector<int> by_place(const PoolJob& job) {
  constexpr Real kBandRows = 16;
  std::vector<std::tuple<int, int, Real, Real>> places(job.roi_count);
  for (int roi = 0; roi < job.roi_count; ++roi) {
    const auto [image, map, y, x] = place_roi<Real>(job, roi);
    places[roi] = {image, map, std::floor(y.bin_start(job.bins_y / 2) / kBandRows),
                   x.bin_start(job.bins_x / 2)};
  }
  std::vector<int> order(job.roi_count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int roi) -> const auto& { return places[roi]; });
  return order;
}

template <typename T>
void forward(const PoolJob& job) {
  const int64_t roi_size = int64_t{job.bins_y} * job.bins_x * job.channels;
  const std::vector<int> order = by_place<SumOf<T>>(job);
  run_ranges(job.roi_count, kRoisPerTask, [&](int begin, int end) {
    for (const int roi : std::span(order).subspan(begin, end - begin)) {
      const auto taps = taps_of<SumOf<T>>(job, roi);
      vectorized([&] { pool_roi(job, taps, static_cast<T*>(job.pooled) + roi * roi_size); });
    }
  });
  run_ranges(job.images * job.places_per_image, kPatchesPerTask, [&](int begin, int end) {
    for (int patch = begin; patch < end; ++patch) copy_patch<T>(job, patch);
  });
}

// Some rows of one image's map. One task adds up their whole gradient, in the order of the ROIs.
struct Strip {
  int map;
  int image;
  IndexRange rows;
};

std::vector<Strip> cut_strips(const PoolJob& job) {
  std::vector<Strip> strips;
  // The coarse maps have the most ROIs for each row, so they go first.
  for (int map = job.map_count - 1; map >= 0; --map) {
    const int height = job.maps[map].height;
    for (int image = 0; image < job.images; ++image) {
      for (int y = 0; y < height; y += kStripRows) {
        strips.push_back({map, image, {y, std::min(y + kStripRows, height)}});
      }
    }
  }
  return strips;
}

// Lists the bins that read pixel `y`, with its weight in each.
template <typename Real>
void find_readers(const BinTaps<Real>& taps, int bins, int y, std::vector<Tap<Real>>& readers) {
  readers.clear();
  for (int bin = 0; bin < bins; ++bin) {
    for (const Tap<Real>& tap : taps.of(bin)) {
      if (tap.index == y) readers.push_back({bin, tap.weight});
    }
  }
}

template <typename T>
void spread_over_row(const PoolJob& job, const T* gradient, const std::vector<Tap<SumOf<T>>>& readers,
                     const BinTaps<SumOf<T>>& columns, SumOf<T>* row) {
  const int64_t channels = job.channels;
  for (int bin_x = 0; bin_x < job.bins_x; ++bin_x) {
    for_channel_runs(job.channels, [&](auto width, int first) {
      SumOf<T> sums[width()] = {};
      for (const auto& y : readers) {
        add_scaled(sums, gradient + (y.index * job.bins_x + bin_x) * channels + first, y.weight, width());
      }
      for (const auto& x : columns.of(bin_x)) {
        add_scaled(row + x.index * channels + first, sums, x.weight, width());
      }
    });
  }
}

template <typename T>
void add_rois(const PoolJob& job, const std::vector<RoiTaps<SumOf<T>>>& rois, const Strip& strip,
              SumOf<T>* sums) {
  const int64_t row_size = int64_t{job.maps[strip.map].width} * job.channels;
  const int64_t roi_size = int64_t{job.bins_y} * job.bins_x * job.channels;
  std::vector<Tap<SumOf<T>>> readers;
  const IndexRange range = rois_around(job, strip.image);
  for (int index = range.begin; index < range.end; ++index) {
    const auto& roi = rois[index];
    if (roi.image != strip.image || roi.map != strip.map || !roi.y.reaches(strip.rows)) continue;
    const T* gradient = static_cast<const T*>(job.pooled) + index * roi_size;
    for (int y = strip.rows.begin; y < strip.rows.end; ++y) {
      find_readers(roi.y, job.bins_y, y, readers);
      if (readers.empty()) continue;
      vectorized(
          [&] { spread_over_row(job, gradient, readers, roi.x, sums + (y - strip.rows.begin) * row_size); });
    }
  }
}

template <typename T>
void add_patches(const PoolJob& job, const Strip& strip, SumOf<T>* sums) {
  const int width = job.maps[strip.map].width;
  const int size = job.patch_size;
  const int64_t channels = job.channels;
  for (int i = 0; i < job.places_per_image; ++i) {
    const int64_t patch = int64_t{strip.image} * job.places_per_image + i;
    const AnchorPlace& place = job.places[patch];
    if (place.level != strip.map || !is_on_a_map(place, job)) continue;
    const int top = place.y - size / 2;
    const int left = place.x - size / 2;
    const int begin = std::max(left, 0);
    const int end = std::min(left + size, width);
    for (int y = std::max(top, strip.rows.begin); y < std::min(top + size, strip.rows.end); ++y) {
      const int64_t cell = (patch * size + y - top) * size + begin - left;
      add_scaled(sums + ((y - strip.rows.begin) * width + begin) * channels,
                 static_cast<const T*>(job.patches) + cell * channels, 1, (end - begin) * job.channels);
    }
  }
}

template <typename T>
void backward(const PoolJob& job) {
  using Real = SumOf<T>;
  std::vector<RoiTaps<Real>> rois(job.roi_count);
  run_ranges(job.roi_count, 16, [&](int begin, int end) {
    for (int roi = begin; roi < end; ++roi) rois[roi] = taps_of<Real>(job, roi);
  });
  const std::vector<Strip> strips = cut_strips(job);
  run_tasks(std::ssize(strips), [&](int64_t index) {
    const Strip& strip = strips[index];
    const MapView& map = job.maps[strip.map];
    const int64_t row_size = int64_t{map.width} * job.channels;
    const int64_t size = (strip.rows.end - strip.rows.begin) * row_size;
    T* out = static_cast<T*>(map.data) + (int64_t{strip.image} * map.height + strip.rows.begin) * row_size;
    const auto add_all = [&](Real* sums) {
      add_rois<T>(job, rois, strip, sums);
      add_patches<T>(job, strip, sums);
    };
    if constexpr (std::is_same_v<T, Real>) {
      if (!map.adds) std::fill_n(out, size, T{});
      add_all(out);
    } else {
      std::vector<Real> sums(size);
      add_all(sums.data());
      vectorized([&] {
        if (map.adds) add_scaled(sums.data(), out, 1, static_cast<int>(size));
        store(out, sums.data(), size);
      });
    }
  });
}

}  // namespace

void pool_forward(const PoolJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) { forward<T>(job); });
}

void pool_backward(const PoolJob& job, Queue& /*queue*/) {
  with_type(job.type, [&]<typename T>(T) { backward<T>(job); });
}

}  // namespace frcnn::cpu
