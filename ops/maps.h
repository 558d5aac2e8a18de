#pragma once

#include <ATen/core/Tensor.h>

// Passes over whole maps, without autograd. Maps are [N, C, H, W], and the results are channels-last.

namespace frcnn {

// The maximum of 3 x 3 cells, with a stride of 2 and a padding of 1.
at::Tensor max_pool_map(const at::Tensor& map);

// The sum of each 2 x 2 cells, which is the gradient of upsampling by two. The map's sides are even.
at::Tensor sum_pool_map(const at::Tensor& map);

// [C]: the sum over all images and cells, which is the gradient of a bias.
at::Tensor sum_channels(const at::Tensor& map);

// [N, 3, H, W] with even sides as [N, 16, H / 2 + 3, W / 2 + 3]. A cell holds the rows of a block of 2 x 2
// pixels and four zeros. Two cells of zeros come before the blocks in each direction, and one after.
at::Tensor space_to_depth(const at::Tensor& images);

}  // namespace frcnn
