#pragma once

#include <memory>
#include <string>
#include <vector>

#include "detection/network/options.h"
#include "ops/box.h"

// The dense layers of the detector as plain data. Training, inference, the weight checks and the ONNX writer
// all walk this one description, so none of them can drift from the others.

namespace frcnn {

enum class Init {
  kHeNormal,       // std = sqrt(2 / fan_out)
  kXavierUniform,  // bound = sqrt(3 / fan_in)
  kNormal01,       // std = 0.01
  kNormal001,      // std = 0.001
};

// A convolution or a linear layer, with the norm that follows it. Names are torchvision's.
struct Layer {
  std::string name;  // It has NAME.weight, and with `has_bias` NAME.bias.
  std::string norm;  // NORM.weight, but for a scale .bias, and for batch norm .running_mean and .running_var
  Norm norm_kind = Norm::kNone;
  double norm_epsilon = 0;
  int in_channels = 0;
  int out_channels = 0;
  int kernel = 1;
  int stride = 1;
  int padding = 0;
  int groups = 1;
  bool has_weight = true;  // Without one it is only its norm.
  bool has_bias = false;
  bool linear = false;  // It covers its whole input, and stores its weight as [out_channels, all the rest].
  bool transposed = false;  // It upsamples twofold, and stores its weight as [in, out, kernel, kernel].
  bool trainable = true;
  bool per_class = false;      // It has outputs for the background and for each class, in that order.
  bool read_by_head = false;   // Its head computes with the weights itself, and runs no plan.
  bool ends_residual = false;  // Its norm starts at zero, so that a new block starts as the identity.
  int shortcut = -1;           // The projection whose output is added to this layer's, and used nowhere else.
  Init init = Init::kHeNormal;

  bool has_batch_norm() const { return norm_kind == Norm::kFrozen || norm_kind == Norm::kBatch; }
  bool has_linear_norm() const { return has_batch_norm() || norm_kind == Norm::kScale; }  // in inference
  bool is_depthwise() const { return groups > 1 && groups == in_channels && groups == out_channels; }
  std::vector<int64_t> weight_shape() const {
    if (transposed) return {in_channels, out_channels, kernel, kernel};
    return {out_channels, in_channels / groups, kernel, kernel};
  }
  int norm_groups() const;  // of a GroupNorm
};

enum class Op {
  kLayer,        // activation(layers[layer](input) + residual)
  kNorm,         // that of layers[layer], which has no weight
  kMaxPool,      // 3 x 3, stride 2, padding 1
  kSubsample,    // every second row and column, from the first
  kAveragePool,  // over all rows and columns, to 1 x 1
};

enum class Activation { kNone, kRelu, kGelu };

// Value 0 is a graph's input, and node i gives value i + 1.
struct Node {
  Op op = Op::kLayer;
  int input = 0;
  int layer = -1;
  int residual = -1;               // a value, if there is one
  bool upsample_residual = false;  // twofold, by nearest neighbour
  Activation activation = Activation::kNone;
  double drop_path = 0;       // The chance, in training, that an image gets the residual alone.
  bool begins_block = false;  // It is the first of a ConvNeXt block's nodes, which a runner may fuse.
};

// A depthwise convolution with LayerNorm, a pointwise one with GELU, and another with a scale and the
// residual.
constexpr int kBlockNodes = 3;

struct Graph {
  std::vector<Node> nodes;
  std::vector<int> outputs;
};

// A graph that reads pooled ROIs.
struct RoiGraph : Graph {
  int pooled_side = 0;
  int64_t widest_output =
      0;  // the elements for each ROI of any larger tensor that its head makes of the result
};

// Two plain layers with a bias, which read the same value and run as one product.
struct BoxPredictor {
  int logits = -1;
  int deltas = -1;  // four for each logit, or four for all
};

class RoiHead;  // in detection/heads/, whose `describe_network` fills a Network

struct Network {
  std::vector<Layer> layers;
  MapLevels levels;
  Graph backbone;  // image -> one map for each level
  int map_channels = 0;
  Graph rpn_body;                                         // one map -> what `rpn` reads
  BoxPredictor rpn;                                       // a logit for each anchor of each cell
  std::vector<std::shared_ptr<const RoiHead>> roi_heads;  // in the order in which they run
  std::vector<RoiGraph> roi_graphs;                       // of those heads, as are
  std::vector<BoxPredictor> box_predictors;

  int classes(BoxPredictor predictor) const { return layers[predictor.logits].out_channels; }
  int boxes(BoxPredictor predictor) const { return layers[predictor.deltas].out_channels / 4; }

  void validate() const;  // RunError for what a runner or the ONNX writer cannot do
};

// How many images a pass on a GPU can take: cuDNN and LibTorch index some tensors with 32 bits.
int64_t most_images_in_a_pass(const Network& network, ImageSize canvas, int rois);

}  // namespace frcnn
