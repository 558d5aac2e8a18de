#pragma once

#include "ops/box.h"
#include "ops/elements.h"

// Passes over whole channels-last maps, whose time is that of their memory traffic.

namespace frcnn {

// A map of half the height and width, rounded up.
struct DownsampleJob {
  ElementType type;
  bool takes_maximum;  // of 3 x 3 cells around every second one; otherwise the sum of 2 x 2
  int images;
  ImageSize from;
  ImageSize to;
  int channels;
  const void* input;
  void* output;

  // A cell beyond the border stands for the one on it, which changes no maximum. `row` counts over all
  // images.
  FRCNN_HOST_DEVICE int64_t source(int row, int x, int down, int across) const {
    const int from_y = smaller(larger(2 * (row % to.height) + down, 0), from.height - 1);
    const int from_x = smaller(larger(2 * x + across, 0), from.width - 1);
    return ((int64_t{row / to.height} * from.height + from_y) * from.width + from_x) * channels;
  }

  // NaN passes.
  template <typename Real>
  FRCNN_HOST_DEVICE static Real maximum(Real so_far, Real value) {
    return value > so_far || std::isnan(value) ? value : so_far;
  }
};

struct ChannelSumJob {
  ElementType type;
  int64_t cells;
  int channels;
  const void* values;  // [cells, channels]
  void* sums;          // [channels]
};

constexpr int kBlockChannels = 16;
constexpr int kBlocksBefore = 2;
constexpr int kBlocksAfter = 1;

// RGB images as blocks of 2 x 2 pixels, in a frame of zeros.
struct SpaceToDepthJob {
  ElementType type;
  int images;
  ImageSize pixels;
  ImageSize blocks;  // with the frame
  const void* input;
  void* output;  // [images, blocks.height, blocks.width, kBlockChannels]

  // -1 for a zero. `row` counts over all images.
  FRCNN_HOST_DEVICE int64_t source(int row, int block_x, int channel) const {
    const int y = 2 * (row % blocks.height - kBlocksBefore);
    const int x = 2 * (block_x - kBlocksBefore);
    if (channel >= 12 || y < 0 || y >= pixels.height || x < 0 || x >= pixels.width) return -1;
    return ((int64_t{row / blocks.height} * pixels.height + y + channel / 6) * pixels.width + x) * 3 +
           channel % 6;
  }
};

}  // namespace frcnn
