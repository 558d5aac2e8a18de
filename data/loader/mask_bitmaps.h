#pragma once

#include "data/loader/example.h"

namespace frcnn {

// What is in view of an object's mask, in the pixels of its own image. Empty for an object that teaches no
// mask.
Mask visible_pixels(const TruthRow& row);

// The bytes that a batch sets aside for the bitmaps of an image with up to so many objects.
size_t mask_bytes_for(int objects);

// Draws the visible part of each object's mask into row `image` of the batch. A small mask keeps the pixels
// of its own image, and a larger one is averaged over blocks of them.
void write_mask_bitmaps(const std::vector<TruthRow>& rows, const HostBatch& batch, int image);

}  // namespace frcnn
