#include "detection/deploy/onnx/export.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "common/require.h"
#include "common/text.h"
#include "detection/config/limits.h"
#include "detection/deploy/onnx/heads.h"

namespace frcnn {
namespace {

constexpr int kMaxBatch = 64;  // Each image has its own copy of the nodes after the RPN's head.

void require_fixed_limits(const TestOptions& test, int batch) {
  require_between("--batch", batch, 1, kMaxBatch);
  for (const auto& [key, count] : {std::pair("test.proposals.top_per_level", test.proposals.top_per_level),
                                   std::pair("test.proposals.count", test.proposals.count),
                                   std::pair("test.max_detections", test.detections.max_detections)}) {
    if (count <= kMaxFixedCount) continue;
    throw InputError("{0} is {1}, which is over TensorRT's limit for a graph of fixed size; add {0}={2}", key,
                     count, kMaxFixedCount);
  }
}

std::vector<OnnxHead> of_one_image(std::vector<OnnxHead> heads, int image) {
  for (OnnxHead& head : heads)
    head = {head.logits.slice(0, image, image + 1), head.deltas.slice(0, image, image + 1)};
  return heads;
}

template <typename... Kinds>
void add_one_of(OnnxPass& pass, const RoiHead& head) {
  const auto add = [&](const auto* of_kind) {
    if (of_kind != nullptr) add_head(pass, *of_kind);
    return of_kind != nullptr;
  };
  if (!(add(dynamic_cast<const Kinds*>(&head)) || ...))
    throw InputError("the head '{}' cannot be exported to ONNX; export the model as safetensors",
                     head.name());
}

void add_outputs(OnnxGraph& graph, const std::vector<OnnxPass>& images, const OnnxInput& input,
                 const Config& config) {
  const int batch = static_cast<int>(images.size()), rows = config.test.detections.max_detections;
  const auto stacked = [&](const std::function<OnnxValue(const OnnxPass&)>& part) {
    if (!input.fixed_canvas) return part(images.front());
    std::vector<OnnxValue> parts;
    parts.reserve(batch);
    for (const OnnxPass& image : images) parts.push_back(part(image).unsqueeze(0));
    return concat(parts, 0);
  };
  const auto of_boxes = [&](OnnxValue OnnxBoxes::* part) {
    return stacked([part](const OnnxPass& image) { return image.detections.*part; });
  };
  const auto shape = [&](std::vector<OnnxGraph::Side> sides = {}) {
    sides.emplace(sides.begin(), rows);
    if (input.fixed_canvas) sides.emplace(sides.begin(), batch);
    return sides;
  };

  const OnnxValue border = as_corners(input.original_size);
  const OnnxValue scale = border / as_corners(input.resized_size);
  const OnnxValue boxes = of_boxes(&OnnxBoxes::boxes) * scale;
  const OnnxValue scores = of_boxes(&OnnxBoxes::scores);
  graph.output("boxes", minimum(boxes, border), DType::kF32, shape({4}));
  graph.output("scores", relu(scores), DType::kF32, shape());
  graph.output("labels", of_boxes(&OnnxBoxes::groups), DType::kI64, shape());
  graph.output("count", is_real(scores).cast(DType::kI64).reshape({batch, rows}).sum(1), DType::kI64,
               {batch});
  if (const int side = config.model.mask_head.size; config.model.masks)
    graph.output("masks", stacked(&OnnxPass::masks), DType::kF32, shape({side, side}));
  if (const int points = config.model.shapes().skeleton.size(); points > 0) {
    const OnnxValue of_point = concat({scale.slice(0, 0, 2), graph.floats({1}, {1})}, 0);
    graph.output("keypoints", stacked(&OnnxPass::keypoints) * of_point, DType::kF32, shape({points, 3}));
  }
  if (config.model.rotated)
    graph.output("corners", stacked(&OnnxPass::corners) * scale.slice(0, 0, 2), DType::kF32, shape({4, 2}));
}

// With the keys that a caller needs around the graph, so that it need not read YAML.
std::map<std::string, std::string> metadata_of(const Model& model) {
  std::map<std::string, std::string> metadata = export_metadata(model);
  const Config& config = model.config;
  metadata["bit_depth"] = std::to_string(config.input.bit_depth == 0 ? 16 : config.input.bit_depth);
  metadata["tile"] = std::to_string(config.input.tile);
  metadata["tile_overlap"] = fmt::format("{}", config.input.tile_overlap);
  metadata["nms_iou"] = fmt::format("{}", config.test.detections.nms_iou);
  metadata["nms_across_classes"] = fmt::format("{}", config.test.nms_across_classes);
  if (config.model.masks)
    metadata["mask_pasting"] = config.test.mask_pasting == MaskPasting::kExact ? "exact" : "rounded";
  if (const Skeleton skeleton = config.model.shapes().skeleton; skeleton.size() > 0) {
    std::vector<std::string> names(skeleton.names.size());
    std::ranges::transform(skeleton.names, names.begin(), json_string);
    metadata["keypoint_names"] = fmt::format("[{}]", join(names, ", "));
    metadata["keypoint_limbs"] = fmt::format("{}", skeleton.limbs);
  }
  return metadata;
}

}  // namespace

void export_onnx(const Model& model, const OnnxOptions& options, const fs::path& path) {
  const Config& config = model.config;
  const int batch = options.size ? options.batch : 1;
  if (options.size) require_fixed_limits(config.test, batch);

  OnnxGraph graph;
  const Network network = describe_network(config.model, static_cast<int>(model.classes.size()));
  OnnxLayers layers(graph, network, model.weights, options.fp16_weights);
  const OnnxInput input = options.size ? add_fixed_input(graph, config.input, *options.size, batch)
                                       : add_dynamic_input(graph, config.input);
  const std::vector<OnnxValue> maps = layers.apply(network.backbone, input.canvases);
  std::vector<OnnxHead> heads;
  heads.reserve(maps.size());
  for (const OnnxValue& map : maps) heads.push_back(layers.apply(network.rpn_body, network.rpn, map));

  std::vector<OnnxPass> passes;
  for (int image = 0; image < batch; ++image) {
    OnnxPass pass{layers, network, model, input, maps, image, options.min_score};
    pass.proposals = add_proposals(pass, batch == 1 ? heads : of_one_image(heads, image));
    for (const auto& head : network.roi_heads)
      add_one_of<BoxHead, Cascade, RotatedHead, MaskHead, KeypointHead>(pass, *head);
    passes.push_back(pass);
  }
  add_outputs(graph, passes, input, config);
  graph.save(path, metadata_of(model));
}

}  // namespace frcnn
