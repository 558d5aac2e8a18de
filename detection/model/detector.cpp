#include "detection/model/detector.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/from_blob.h>

#include <array>

#include "common/error.h"
#include "data/geometry.h"
#include "detection/io/weight_check.h"
#include "detection/model/dense.h"
#include "detection/model/device.h"
#include "ops/detections.h"
#include "ops/proposals.h"

namespace frcnn {
namespace {

Placement place(const std::string& name, Precision precision) {
  const c10::Device device = parse_device(name);
  return {device, compute_type(precision, device)};
}

std::vector<Detection> read_detections(const DetectionBatch& batch, ImageSize resized, ImageSize original) {
  const at::Tensor boxes = batch.boxes.cpu();
  const at::Tensor scores = batch.scores.cpu();
  const at::Tensor labels = batch.labels.cpu();
  std::vector<Detection> detections(batch.counts.item<int>());
  for (size_t row = 0; row < detections.size(); ++row) {
    const float* box = boxes.const_data_ptr<float>() + 4 * row;
    // Clipped again, because the ratio's rounding can carry an edge just past the border.
    detections[row] = {.box = clip(rescale({box[0], box[1], box[2], box[3]}, resized, original), original),
                       .score = scores.const_data_ptr<float>()[row],
                       .label = labels.const_data_ptr<int>()[row]};
  }
  return detections;
}

}  // namespace

struct Detector::State {
  State(const Model& model, const std::string& device)
      : config(model.config),
        placement(place(device, config.test.precision)),
        network(describe_network(config.model, static_cast<int>(model.classes.size()))) {
    if (const std::string mismatch = find_mismatch(model.weights, list_tensors(network)); !mismatch.empty()) {
      throw InputError(
          "the weights do not fit the config: {}; keys that shape the network cannot be overridden",
          mismatch);
    }
    for (const Layer& layer : network.layers)
      weights.push_back(constant_layer(network, layer, model.weights, placement));
  }

  Config config;
  Placement placement;
  Network network;
  NetworkWeights weights;
};

Detector::Detector(const Model& model, const std::string& device)
    : state_(std::make_unique<State>(model, device)) {}

Detector::~Detector() = default;

std::vector<Detection> Detector::detect(const uint8_t* rgb, ImageSize size) const {
  if (rgb == nullptr || size.height < 1 || size.width < 1) {
    throw InputError("an image of {} x {} has no pixels", size.width, size.height);
  }
  const at::NoGradGuard no_gradients;
  const auto& [config, placement, network, weights] = *state_;
  const ImageSize resized = resized_size(size, config.input);
  const ImageSize canvas = canvas_size(resized);
  std::array<int32_t, 2> extent{resized.height, resized.width};
  const at::Tensor image_sizes = at::from_blob(extent.data(), {1, 2}, at::kInt).to(placement.device);
  const at::Tensor image =
      at::from_blob(const_cast<uint8_t*>(rgb), {size.height, size.width, 3}, at::kByte).to(placement.device);

  const DenseLayers layers(network, weights);
  const Pyramid pyramid = layers.pyramid(
      resize_and_normalize(image, resized, canvas, pixel_statistics(config.input), placement.compute_type));
  const Proposals proposals =
      propose(layers.rpn_everywhere(pyramid), make_anchor_grid(canvas, config.model.anchors), image_sizes,
              config.test.proposals);
  const HeadOutput head =
      layers.box_head(pool_rois(pyramid, proposals.boxes, proposals.counts, config.model.pooling));
  return read_detections(
      select_detections(head.logits, head.deltas, proposals, image_sizes, config.test.detections), resized,
      size);
}

}  // namespace frcnn
