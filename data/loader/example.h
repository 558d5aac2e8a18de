#pragma once

#include <opencv2/core/mat.hpp>

#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"
#include "data/loader/batch.h"

namespace frcnn {

struct ExampleOptions {
  InputOptions input;
  AugmentOptions augment;
  AnchorOptions anchors;
  MapLevels levels;
  AnchorSamplerOptions anchor_sampler;
  std::vector<float> class_weights;
};

constexpr int kMosaicImages = 4;

struct LabelledImage {
  cv::Mat rgb;
  std::vector<Object> objects;  // in pixels of `rgb`
  std::shared_ptr<const Coverage> coverage;
};

struct ExampleSource {
  std::vector<LabelledImage> images;  // one, or kMosaicImages
  double scale = 1;
  uint64_t key = 0;
};

// Augments `source` and writes its pixels and its ground truth into row `image` of the batch.
void write_example(const ExampleSource& source, const ExampleOptions& options, const HostBatch& batch,
                   int image);

// Matches and samples the anchors for a row that `write_example` has filled. Each gets the weight 1, until
// `divide_anchor_weights`.
void write_anchor_targets(const ExampleOptions& options, const HostBatch& batch, int image);

// Divides by the anchors that the batch asked for, or with `by_sampled` by those that it got; and by `ranks`,
// whose gradients are summed.
void divide_anchor_weights(const HostBatch& batch, bool by_sampled, int ranks);

}  // namespace frcnn
