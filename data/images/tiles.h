#pragma once

#include <opencv2/core/types.hpp>

#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"
#include "ops/random.h"

// Where the tiles of input.tile lie. Without it, or in an image that fits one, the only tile is the image.

namespace frcnn {

// A square, but no larger than the image.
ImageSize tile_size(ImageSize image, const InputOptions& input);

// How many tiles have the image's area: at least 1.
double area_in_tiles(ImageSize image, const InputOptions& input);

// For inference: the fewest, evenly spaced, that overlap by input.tile_overlap.
std::vector<cv::Rect> cover_with_tiles(ImageSize image, const InputOptions& input);

// The image's size, halved and rounded down until it fits a tile. Inference covers each with tiles, so that
// an object of any size lies whole in one.
std::vector<ImageSize> tile_levels(ImageSize image, const InputOptions& input);

// For training: a tile of any level, in pixels of the image. Half of them hold an object, however sparse
// those are, at a level up to the first at which it fits well. It draws no random number where there is no
// choice.
cv::Rect random_tile(ImageSize image, const std::vector<Object>& objects, const InputOptions& input,
                     RandomStream& random);

}  // namespace frcnn
