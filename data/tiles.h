#pragma once

#include <opencv2/core/types.hpp>

#include <vector>

#include "data/dataset.h"
#include "data/options.h"
#include "ops/random.h"

// Where the tiles of input.tile lie. Without it, or in an image that fits one, the only tile is the image.

namespace frcnn {

// A square, but no larger than the image.
ImageSize tile_size(ImageSize image, const InputOptions& input);

// How many tiles have the image's area: at least 1.
double area_in_tiles(ImageSize image, const InputOptions& input);

// For inference: the fewest, evenly spaced, that overlap by input.tile_overlap.
std::vector<cv::Rect> cover_with_tiles(ImageSize image, const InputOptions& input);

// For training. Half of them hold an object, however sparse those are. As in inference, one view beside the
// tiles is the whole image. It draws no random number where there is no choice.
cv::Rect random_tile(ImageSize image, const std::vector<Object>& objects, const InputOptions& input,
                     RandomStream& random);

}  // namespace frcnn
