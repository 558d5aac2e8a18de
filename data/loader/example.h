#pragma once

#include <opencv2/core/mat.hpp>

#include <optional>
#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"
#include "data/loader/batch.h"

// Augmentation: crops, scale jitter, flips, turns, pasted objects, and the mosaics of YOLOv4 (Bochkovskiy et
// al., 2020).

namespace frcnn {

struct ExampleOptions {
  InputOptions input;
  AugmentOptions augment;
  AnchorOptions anchors;
  MapLevels levels;
  AnchorSamplerOptions anchor_sampler;
  std::vector<float> class_weights;
  ShapeKinds shapes;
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
  std::optional<LabelledImage> donor;  // of pasted objects
};

// An object after augmentation, in canvas pixels.
struct TruthRow {
  Box box{};      // clipped to the part of the canvas that shows its image
  int label = 0;  // from 1; -1 for a region to ignore
  float weight = 0;
  SharedShape shape;  // not clipped; null for a plain box
  Box view{};         // that part of the canvas
};

// Augments `source` and writes its pixels and its ground truth into row `image` of the batch. Returns the
// objects in the order of the batch's truth rows.
std::vector<TruthRow> write_example(const ExampleSource& source, const ExampleOptions& options,
                                    const HostBatch& batch, int image);

// Matches and samples the anchors for a row that `write_example` has filled. Each gets the weight 1, until
// `divide_anchor_weights`.
void write_anchor_targets(const ExampleOptions& options, const HostBatch& batch, int image);

// Divides by the anchors that the batch asked for, or with `by_sampled` by those that it got; and by `ranks`,
// whose gradients are summed.
void divide_anchor_weights(const HostBatch& batch, bool by_sampled, int ranks);

}  // namespace frcnn
