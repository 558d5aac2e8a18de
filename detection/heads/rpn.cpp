#include "detection/heads/rpn.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>

#include "data/images/geometry.h"
#include "detection/network/builder.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

// [rows, 1, size, size]: 1 where a patch lies on its map, else 0.
at::Tensor cells_on_map(const Pyramid& pyramid, const at::Tensor& places, int patch_size) {
  const at::Tensor rows = places.view({-1, 4});
  const at::Tensor offsets = at::arange(-(patch_size / 2), patch_size / 2 + 1, places.options());
  const auto along = [&](int axis) {
    // Each map has half the cells of the one before, rounded up.
    const at::Tensor last = rows.new_full({1}, pyramid.maps.front().size(1 + axis) - 1)
                                .bitwise_right_shift(rows.narrow(1, 0, 1).clamp_min(0));
    const at::Tensor cells = rows.narrow(1, axis, 1).add(offsets);
    return cells.ge(0).logical_and(cells.le(last));
  };
  return along(1)
      .unsqueeze(2)
      .logical_and(along(2).unsqueeze(1))
      .unsqueeze(1)
      .to(pyramid.maps[0].scalar_type());
}

}  // namespace

void describe_rpn(Network& network, const ModelOptions& options) {
  const auto conv = [](const std::string& name, int channels, int kernel) {
    return Layer{.name = "rpn.head." + name,
                 .out_channels = channels,
                 .kernel = kernel,
                 .padding = kernel / 2,
                 .has_bias = true,
                 .init = Init::kNormal01};
  };
  GraphBuilder builder(network.layers, network.rpn_body, options.norm_epsilon);
  GraphValue hidden{0, network.map_channels};
  for (int index = 0; index < options.rpn_convolutions; ++index)
    hidden = builder.apply(conv(fmt::format("conv.{}.0", index), options.fpn_channels, 3), hidden, kThenRelu);
  builder.output(hidden);
  const int shapes = options.anchors.shapes_per_cell(options.levels());
  network.rpn = {builder.add(conv("cls_logits", shapes, 1), hidden),
                 builder.add(conv("bbox_pred", 4 * shapes, 1), hidden)};
}

int rpn_patch_size(const Network& network) {
  int size = 1;
  for (const Node& node : network.rpn_body.nodes) size += network.layers[node.layer].kernel - 1;
  return size;
}

Rpn::Rpn(const NetworkRunner& runner)
    : runner_(runner), network_(runner.network()), predictor_(runner.joined_weights(network_.rpn)) {}

Proposals Rpn::propose(ForwardPass& pass, ImageSize canvas) const {
  const Config& config = pass.config;
  pass.profile_as("rpn head");
  const Tensors heads = everywhere(pass.pyramid);
  pass.profile_as("proposals");
  return frcnn::propose(heads, make_anchor_grid(canvas, config.model.anchors, network_.levels),
                        pass.image_sizes,
                        pass.is_training() ? config.train.proposals : config.test.proposals);
}

void Rpn::add_losses(ForwardPass& pass) const {
  const AnchorTargets& anchors = pass.batch->anchors;
  const HeadOutput head = at_patches(pass.rpn_patches, pass.pyramid, anchors.places);
  pass.add_losses(head.values, anchor_losses(head, anchors, pass.loss_rule));
  std::ranges::rotate(pass.losses.parts, pass.losses.parts.end() - 1);
}

Tensors Rpn::everywhere(const Pyramid& pyramid) const {
  const at::NoGradGuard no_gradients;
  Tensors heads(pyramid.maps.size());
  std::ranges::transform(pyramid.maps, heads.begin(), [&](const at::Tensor& map) {
    return runner_.predict(network_.rpn, predictor_, runner_.run(network_.rpn_body, map).front());
  });
  return heads;
}

HeadOutput Rpn::at_patches(const at::Tensor& patches, const Pyramid& pyramid,
                           const at::Tensor& places) const {
  at::Tensor hidden = patches;
  auto plan = runner_.patch_plans().begin();
  for (const Node& node : network_.rpn_body.nodes) {
    const LayerWeights& weights = runner_.weights(node.layer);
    const Epilogue epilogue{.bias = weights.bias, .relu = node.activation == Activation::kRelu};
    hidden = (*plan++)->apply(hidden, weights.weight, epilogue, 1).front();
    // On a whole map, the next convolution would find its padding there.
    if (hidden.size(2) > 1)
      hidden = hidden.mul(cells_on_map(pyramid, places, static_cast<int>(hidden.size(2))));
  }
  return {as_rows((*plan)->apply(hidden, predictor_.weight, {predictor_.bias}, 1).front()),
          network_.classes(network_.rpn), network_.boxes(network_.rpn), kRpnCoder};
}

}  // namespace frcnn
