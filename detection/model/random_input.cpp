#include "detection/model/random_input.h"

#include <ATen/ops/from_blob.h>

#include "data/loader/random_batch.h"

namespace frcnn {

RandomInput random_input(const Config& config, int class_count, const std::vector<ImageSize>& images,
                         int boxes, uint64_t seed) {
  RandomBatch batch({images, boxes, seed, config.loss.divisor == LossDivisor::kSampled},
                    {config.input, config.augment, config.model.anchors, config.train.anchors,
                     std::vector(class_count, 1.0F)});
  const HostBatch host = batch.view();
  return {host.layout,
          at::from_blob(host.buffer, {static_cast<int64_t>(host.layout.bytes)}, at::kByte).clone()};
}

}  // namespace frcnn
