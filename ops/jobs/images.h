#pragma once

#include "ops/box.h"
#include "ops/elements.h"

namespace frcnn {

template <typename Real>
FRCNN_HOST_DEVICE Real normalize_pixel(Real value, float mean, float deviation) {
  return (value / 255 - mean) / deviation;
}

// The normalised canvases that both jobs write.
struct CanvasOutput {
  ElementType type;
  void* data;  // [N, size.height, size.width, 3]
  ImageSize size;
  float mean[3];
  float deviation[3];

  template <typename Real>
  FRCNN_HOST_DEVICE Real normalize(Real value, int channel) const {
    return normalize_pixel(value, mean[channel], deviation[channel]);
  }
};

struct NormalizeJob {
  int images;
  const uint8_t* pixels;  // of the output's shape
  const ImageSize* image_sizes;
  CanvasOutput output;
};

// The two source pixels of a resized one, along one direction.
template <typename Real>
struct ResizeTap {
  int low;
  int high;
  Real fraction;

  FRCNN_HOST_DEVICE static ResizeTap at(int index, int source_size, int resized_size) {
    const Real scale = static_cast<Real>(source_size) / static_cast<Real>(resized_size);
    const Real position = larger(scale * (static_cast<Real>(index) + Real{0.5}) - Real{0.5}, Real{0});
    const int low = smaller(static_cast<int>(position), source_size - 1);
    return {low, smaller(low + 1, source_size - 1), position - static_cast<Real>(low)};
  }

  FRCNN_HOST_DEVICE Real mix(Real at_low, Real at_high) const {
    return (1 - fraction) * at_low + fraction * at_high;
  }
};

struct ResizeJob {
  const uint8_t* pixels;  // [source.height, source.width, 3]
  ImageSize source;
  ImageSize resized;
  CanvasOutput output;

  template <typename Real>
  FRCNN_HOST_DEVICE Real value(const ResizeTap<Real>& y, const ResizeTap<Real>& x, int channel) const {
    const uint8_t* top = pixels + int64_t{y.low} * source.width * 3 + channel;
    const uint8_t* bottom = pixels + int64_t{y.high} * source.width * 3 + channel;
    return output.normalize(
        y.mix(x.mix(top[x.low * 3], top[x.high * 3]), x.mix(bottom[x.low * 3], bottom[x.high * 3])), channel);
  }
};

}  // namespace frcnn
