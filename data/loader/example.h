#pragma once

#include <opencv2/core/mat.hpp>

#include <vector>

#include "data/dataset.h"
#include "data/loader/batch.h"
#include "data/options.h"

namespace frcnn {

struct ExampleOptions {
  InputOptions input;
  AugmentOptions augment;
  AnchorOptions anchors;
  AnchorSamplerOptions anchor_sampler;
  std::vector<float> class_weights;
};

struct ExampleSource {
  const cv::Mat& rgb;
  const std::vector<Object>& objects;
  double scale;
  uint64_t key;
};

// Augments one image and writes all that a step needs of it into row `image` of the batch. Each sampled
// anchor gets the weight 1, until `divide_anchor_weights`.
void write_example(const ExampleSource& source, const ExampleOptions& options, const HostBatch& batch,
                   int image);

// Divides by the anchors that the batch asked for, or with `by_sampled` by those that it got; and by `ranks`,
// whose gradients are summed.
void divide_anchor_weights(const HostBatch& batch, bool by_sampled, int ranks);

}  // namespace frcnn
