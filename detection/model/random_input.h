#pragma once

#include <ATen/core/Tensor.h>

#include "data/loader/batch.h"
#include "detection/config/config.h"

namespace frcnn {

struct RandomInput {
  BatchLayout layout;
  at::Tensor buffer;  // uint8, on the CPU
};

// A RandomBatch as `config` would have the loader prepare it.
RandomInput random_input(const Config& config, int class_count, const std::vector<ImageSize>& images,
                         int boxes, uint64_t seed = 0);

}  // namespace frcnn
