// A ConvNeXt block as the runner runs it, fused and layer by layer, against the plain way in float64.

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include "detection/doctor/checks.h"
#include "detection/network/tensors.h"
#include "ops/cpu/machine.h"
#include "tests/model/fixtures.h"
#include "tests/model/same_function.h"

namespace frcnn {
namespace {

struct Case {
  int channels;
  int images;
  int height;
  int width;
};

// The first block of a ConvNeXt, with random weights.
class Block {
 public:
  explicit Block(const Case& each)
      : network_(describe_network(test_config({"model.backbone=convnext_atto"}).model, 1)) {
    at::manual_seed(0);
    const auto first = std::ranges::find_if(network_.backbone.nodes, &Node::begins_block);
    network_.backbone = {{first, first + kBlockNodes}, {kBlockNodes}};
    in_ = {at::randn({each.images, each.channels, each.height, each.width})};
    for (int index = 0; index < kBlockNodes; ++index) {
      Node& node = network_.backbone.nodes[index];
      node.input = index;
      Layer& layer = network_.layers[node.layer];
      layer.in_channels = each.channels * (index == 2 ? 4 : 1);
      layer.out_channels = each.channels * (index == 1 ? 4 : 1);
      layer.groups = index == 0 ? each.channels : 1;
      in_.push_back(
          at::randn(layer.weight_shape()).div(layer.kernel * std::sqrt(layer.in_channels / layer.groups)));
      in_.push_back(at::randn({layer.out_channels}));
    }
    network_.backbone.nodes.back().residual = 0;
    network_.backbone.nodes.back().drop_path = 0.3;
    for (int norm = 0; norm < 3; ++norm) in_.push_back(at::randn({each.channels}));
    in_.push_back(at::randn(in_[0].sizes()));
    for (at::Tensor& tensor : in_)
      tensor = tensor.to(at::kBFloat16);  // so that all types hold the same values
  }

  // The gradients by the input and each weight, and the output in training and with constant weights.
  Tensors results(const PlanContext& plans, std::vector<std::string>* paths = nullptr) const {
    const at::ScalarType type = plans.placement.compute_type;
    Tensors leaves;
    for (size_t index = 0; index + 1 < in_.size(); ++index)
      leaves.push_back(
          in_[index].to(index > 6 && type != at::kDouble ? at::kFloat : type).detach().requires_grad_());
    const at::Tensor output = run(leaves, plans, paths);
    Tensors all = torch::autograd::grad({output}, leaves, {in_.back().to(type)});
    all.push_back(output);
    for (at::Tensor& leaf : leaves) leaf = leaf.detach();
    all.push_back(run(leaves, plans, nullptr));
    return all;
  }

 private:
  at::Tensor run(const Tensors& in, const PlanContext& plans, std::vector<std::string>* paths) const {
    NetworkWeights weights(network_.layers.size());
    // The heads are not run, but their layers are joined unless they learn.
    for (const int logits : {network_.rpn.logits, network_.box_predictors[0].logits})
      weights[logits].weight = leaf({1});
    const std::vector<Node>& nodes = network_.backbone.nodes;
    weights[nodes[0].layer] = {in[1], in[2], in[7], in[8]};
    weights[nodes[1].layer] = {in[3], in[4]};
    weights[nodes[2].layer] = {in[5], in[6], in[9]};
    auto& [kept, runner] = runs_.emplace_back(std::make_unique<NetworkWeights>(weights), nullptr);
    runner = std::make_unique<NetworkRunner>(network_, *kept, plans);
    if (paths != nullptr) *paths = runner->fast_paths();
    const at::Tensor keys = in[0].new_ones({in[0].size(0)}, at::kLong).cumsum(0).mul(0x1234567812345677);
    return runner->run(network_.backbone, in[0], {.keys = keys}).front();
  }

  Network network_;
  Tensors in_;  // the input, each layer's weight and bias, the norm's two, the scale, the output's gradient
  // The backward pass needs their plans.
  mutable std::vector<std::pair<std::unique_ptr<NetworkWeights>, std::unique_ptr<NetworkRunner>>> runs_;
};

// Sizes on both sides of each vector, tile, strip and share of the kernels.
TEST(CpuPlans, AConvNextBlockIsThePlainOne) {
  for (const Case& each :
       {Case{40, 4, 13, 43}, {8, 1, 1, 1}, {24, 7, 1, 9}, {168, 3, 7, 9}, {328, 2, 3, 2}, {16, 0, 4, 4}}) {
    const Block block(each);
    const Tensors wanted = block.results(reference_plans(at::kDouble));
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
      const PlanContext usual{{at::kCPU, type}};
      for (const bool is_fused : {true, false}) {
        const Tensors got = block.results(is_fused ? usual : preferring<kDepthwise>(usual));
        for (size_t index = 0; index < wanted.size(); ++index) {
          EXPECT_LE(relative_error(got[index], wanted[index]), type == at::kFloat ? 3e-6 : 1.2e-2)
              << "result " << index << " in " << type << " of " << each.channels << " channels, "
              << (is_fused ? "fused" : "layer by layer");
        }
      }
    }
  }
}

TEST(CpuPlans, AConvNextBlockIsFusedAndItsThreadsChangeNoBit) {
  const int threads = at::get_num_threads();
  const Block block({40, 4, 13, 43});
  for (const at::ScalarType type : {at::kFloat, at::kBFloat16}) {
    std::vector<std::string> paths;
    at::set_num_threads(1);
    const Tensors alone = block.results({{at::kCPU, type}}, &paths);
    const bool is_fused = std::ranges::count(paths, FusedBlock::kName) > 0;
    EXPECT_EQ(is_fused, cpu::usable_vectors() != cpu::Vectors::kBaseline &&
                            (type == at::kFloat || !cpu::has_matrix_tiles()));
    at::set_num_threads(9);
    const Tensors together = block.results({{at::kCPU, type}});
    for (size_t index = 0; index < alone.size() && is_fused; ++index)
      EXPECT_TRUE(together[index].equal(alone[index])) << "result " << index << " in " << type;
  }
  at::set_num_threads(threads);
}

}  // namespace
}  // namespace frcnn
