#pragma once

#include <string>
#include <vector>

#include "data/dataset/dataset.h"

// Which images are frames of one video, by their names and boxes. Hold-outs depend on these results, which
// must never change.

namespace frcnn {

struct Video {
  std::string name;            // distinct, and the same wherever the dataset lies
  std::vector<size_t> frames;  // indices of images, in order of time, with their tiles and copies
  bool is_sure = false;        // Otherwise they may be numbered photos that only look alike.
};

// A numbered series of more than `largest` images is a video only if more than its numbers say so.
std::vector<Video> find_videos(const Split& split, size_t largest);

// The video that an image's name alone says it is a frame of; empty if it says none.
std::string video_named_in(const std::string& path);

}  // namespace frcnn
