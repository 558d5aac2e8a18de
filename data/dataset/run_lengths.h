#pragma once

#include <span>
#include <string>
#include <string_view>

#include "data/dataset/mask.h"

// COCO's run-length encoding: the lengths of the runs down an image's columns, background first.

namespace frcnn {

std::vector<int64_t> run_lengths(const Mask& mask, ImageSize image);

// InputError unless they are whole numbers that add up to the image's pixels.
Mask mask_of_run_lengths(std::span<const double> lengths, ImageSize image);

// The compressed `counts`. Unpacking throws an InputError if they are malformed.
std::string pack_runs(const Mask& mask, ImageSize image);
std::vector<double> unpack_runs(std::string_view counts);

// {"size":[height,width],"counts":"..."}
std::string runs_json(const Mask& mask, ImageSize image);

}  // namespace frcnn
