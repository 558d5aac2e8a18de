#pragma once

#include "data/loader/example.h"

namespace frcnn {

// A batch of noise images with random boxes, for benchmarks and tests. It goes through the loader's own code.
class RandomBatch {
 public:
  struct Contents {
    std::vector<ImageSize> images;  // their sizes before resizing
    int boxes = 7;                  // in each image: sides log-uniform from 16 to 600 px, from 1:2 to 2:1
    uint64_t seed = 0;
    bool divide_by_sampled = false;
  };

  // Labels are drawn from the classes of `options.class_weights`.
  RandomBatch(const Contents& contents, const ExampleOptions& options);

  HostBatch view() { return {layout_, buffer_.data()}; }

 private:
  BatchLayout layout_;
  std::vector<std::byte> buffer_;
};

}  // namespace frcnn
