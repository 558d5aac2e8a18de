#pragma once

#include "data/dataset/options.h"
#include "ops/anchor_grid.h"

namespace frcnn {

constexpr int kCanvasMultiple = 32;

// Each side times min(short_side / shorter, max_side / longer) * `scale`, in double; rounded as the options
// say (halves go up), and at least 1.
ImageSize resized_size(ImageSize original, const InputOptions& options, double scale = 1);

// The next multiples of kCanvasMultiple.
ImageSize canvas_size(ImageSize resized);

// `box` in an image of size `from`, as it lies in the same image at size `to`.
Box rescale(const Box& box, ImageSize from, ImageSize to);

AnchorGrid make_anchor_grid(ImageSize canvas, const AnchorOptions& options, MapLevels levels);

}  // namespace frcnn
