#pragma once

#include <cstdint>

namespace frcnn {

// An object's mask as the loader hands it to the device: a small grid of bytes, each the share of its cell
// that the mask covers, from 0 to 255. The grid is stored column by column, and all is zero around it.
struct MaskBitmap {
  int32_t offset;  // into its image's bytes
  int32_t width;   // 0 for an object without a mask
  int32_t height;
  // The canvas's point (x, y) lies at column[0] * x + column[1] * y + column[2], and likewise for the row.
  float column[3];
  float row[3];
};

constexpr int kMaskBitmapWords = sizeof(MaskBitmap) / sizeof(int32_t);

}  // namespace frcnn
