#include <ATen/ops/batch_norm.h>
#include <ATen/ops/tensor.h>

#include "detection/heads/rpn.h"
#include "detection/network/builder.h"
#include "tests/model/fixtures.h"
#include "tests/model/same_function.h"

namespace frcnn {
namespace {

const Layer kBatchNorm{.norm_kind = Norm::kBatch, .norm_epsilon = 1e-5};

TEST(LiveNorm, PaddingHasNoPartInABatchNorm) {
  const Tensors leaves = {leaf({6, 4, 3, 2}), leaf({4}), leaf({4})};
  const at::Tensor real = at::tensor({0, 1, 4}, at::kLong);
  const LayerWeights weights{.norm_weight = leaves[1],
                             .norm_bias = leaves[2],
                             .running_mean = at::randn({4}, at::kDouble),
                             .running_variance = at::randn({4}, at::kDouble).exp()};
  const at::Tensor mean = weights.running_mean.clone();
  const at::Tensor variance = weights.running_variance.clone();
  const at::Tensor input = leaves[0].add(3);
  const at::Tensor got =
      apply_live_norm(input, kBatchNorm, weights, at::tensor({1, 1, 0, 0, 1, 0}).to(at::kBool));
  const at::Tensor want = at::batch_norm(input.index_select(0, real), leaves[1], leaves[2], mean, variance,
                                         true, 0.1, 1e-5, false);
  expect_same_function({got.index_select(0, real)}, {want}, leaves);
  EXPECT_TRUE(weights.running_mean.allclose(mean, 1e-12, 1e-12));
  EXPECT_TRUE(weights.running_variance.allclose(variance, 1e-12, 1e-12));
  EXPECT_TRUE(apply_live_norm(input, kBatchNorm, weights, real.new_zeros({6}).to(at::kBool))
                  .isfinite()
                  .all()
                  .item<bool>());
}

TEST(LiveNorm, KeepsFloat32sDigitsOnALargeMap) {
  const at::Tensor input = at::randn({2, 16, 240, 272}).add(1.5).contiguous(at::MemoryFormat::ChannelsLast);
  const at::Tensor ones = input.new_ones({16});
  const at::Tensor got =
      apply_live_norm(input, kBatchNorm, {{}, {}, ones, ones.mul(0), ones.mul(0), ones.clone()}, {});
  const at::Tensor want = at::batch_norm(input.to(at::kDouble), {}, {}, {}, {}, true, 0.1, 1e-5, false);
  EXPECT_LE(got.sub(want).norm().div(want.norm()).item<double>(), 5e-7);
}

TEST(NetworkRunner, TheRpnAtPatchesIsTheRpnEverywhere) {
  for (const std::string variant :
       {"model.rpn_convolutions=1", "model.rpn_convolutions=2", "model.rpn_convolutions=3"}) {
    const Config config = test_config({variant, "model.anchors.ratios=[1]"});
    const Network network = describe_network(config.model, kTestClasses);
    NetworkWeights weights;
    for (const Layer& layer : network.layers) {
      weights.push_back({at::randn(layer.weight_shape(), at::kDouble).mul(0.1),
                         at::randn({layer.out_channels}, at::kDouble)});
    }
    Pyramid pyramid{.pooled_maps = 1};
    std::vector<int> places;
    for (const auto& [height, width] : {std::pair{5, 7}, {3, 4}, {2, 2}, {1, 1}}) {
      const auto level = static_cast<int>(pyramid.maps.size());
      for (int cell = 0; cell < height * width; ++cell)
        places.insert(places.end(), {level, cell / width, cell % width, 0});
      pyramid.maps.push_back(at::randn({1, config.model.fpn_channels, height, width}, at::kDouble));
    }
    const NetworkRunner layers(network, weights, {{at::kCPU, at::kDouble}});
    const Rpn rpn(layers);
    const at::Tensor rows = at::tensor(places).view({1, -1, 4});
    const at::Tensor patches = pool_rois_and_patches(pyramid, at::randn({1, 0, 4}), rows.new_zeros({1}), {},
                                                     rows, rpn_patch_size(network))
                                   .patches;
    const HeadOutput sparse = rpn.at_patches(patches, pyramid, rows);
    int64_t first = 0;
    for (const at::Tensor& head : rpn.everywhere(pyramid)) {
      const at::Tensor cells = head[0].flatten(1).t();
      EXPECT_TRUE(sparse.values.narrow(0, first, cells.size(0)).allclose(cells, 1e-10, 1e-10)) << variant;
      first += cells.size(0);
    }
  }
}

TEST(Network, WhatCannotRunIsRefusedWhenItIsBuilt) {
  Network network = describe_network(test_config().model, kTestClasses);
  network.layers[network.rpn_body.nodes[0].layer].stride = 2;
  EXPECT_THROW(network.validate(), RunError);
  GraphBuilder builder(network.layers, network.backbone, 0);
  const GraphValue rows = builder.apply(Layer{.out_channels = 4, .linear = true}, {0, 4});
  EXPECT_THROW(builder.apply(Layer{.out_channels = 4}, rows), RunError);
  EXPECT_THROW(builder.apply(Node{.op = Op::kMaxPool}, rows), RunError);
}

TEST(Network, ANewLayerLeavesTheFirstWeightsOfTheOthersAlone) {
  const TensorMap before = test_weights(test_config());
  const TensorMap after = test_weights(test_config({"model.rpn_convolutions=2"}));
  EXPECT_EQ(after.size(), before.size() + 2);
  EXPECT_EQ(distance(after, before), 0);
  EXPECT_NE(after.at("rpn.head.conv.0.0.weight").bytes, after.at("rpn.head.conv.1.0.weight").bytes);
}

TEST(StochasticDepth, EachImageSkipsEachBlockByItsKeyAndKeepsTheMean) {
  constexpr int kImages = 4000;
  Network network = describe_network(test_config().model, kTestClasses);
  Graph graph;
  GraphBuilder builder(network.layers, graph, 0);
  for (const char* name : {"a", "b"})
    builder.output(
        builder.apply(Layer{.name = name, .out_channels = 1}, {0, 1}, {.residual = 0, .drop_path = 0.25}));
  const TensorMap tensors = initial_weights(network, {}, 0);
  const Placement placement{at::kCPU, at::kDouble};
  NetworkWeights weights;
  for (const Layer& layer : network.layers) weights.push_back(constant_layer(layer, tensors, placement));
  const NetworkRunner runner(network, weights, {placement});
  const at::Tensor input = at::randn({kImages, 1, 1, 1}, at::kDouble);
  const at::Tensor keys = input.new_empty({kImages}, at::kLong)
                              .random_(std::numeric_limits<int64_t>::min(), std::nullopt, std::nullopt);

  const Tensors plain = runner.run(graph, input), drawn = runner.run(graph, input, {.keys = keys});
  const auto share = [](const at::Tensor& which) { return which.to(at::kDouble).mean().item<double>(); };
  for (const int block : {0, 1}) {
    const at::Tensor skips = drawn[block].eq(input);
    EXPECT_NEAR(share(skips), 0.25, 0.04);
    EXPECT_TRUE(drawn[block].allclose(input.where(skips, input.lerp(plain[block], 1 / 0.75))));
  }
  EXPECT_NEAR(share(drawn[0].eq(input).logical_and(drawn[1].eq(input))), 0.25 * 0.25, 0.025);
  EXPECT_TRUE(runner.run(graph, input.flip(0), {.keys = keys.flip(0)})[1].allclose(drawn[1].flip(0)));
}

}  // namespace
}  // namespace frcnn
