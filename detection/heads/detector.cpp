#include "detection/heads/detector.h"

#include <ATen/core/grad_mode.h>

#include "detection/heads/rpn.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {

Network describe_network(const ModelOptions& options, int class_count) {
  Network network;
  describe_backbone(network, options);
  describe_rpn(network, options);
  for (const MakeRoiHead make : roi_head_table()) {
    if (auto head = make(network, options, class_count)) network.roi_heads.push_back(std::move(head));
  }
  network.validate();
  return network;
}

void run_forward(ForwardPass& pass, const at::Tensor& canvases) {
  const Network& network = pass.runner.network();
  const bool drops_paths = pass.is_training() && at::GradMode::is_enabled();
  pass.pyramid = {
      pass.runner.run(network.backbone, canvases, {.keys = drops_paths ? pass.batch->keys : at::Tensor()}),
      network.levels.first, network.levels.pooled};
  const Rpn rpn(pass.runner);
  pass.proposals =
      rpn.propose(pass, {static_cast<int>(canvases.size(2)), static_cast<int>(canvases.size(3))});
  for (const auto& head : network.roi_heads) head->forward(pass);
  if (pass.is_training()) rpn.add_losses(pass);
}

std::vector<std::string> loss_names(const Network& network) {
  std::vector<std::string> names{"rpn_class_loss", "rpn_box_loss"};
  for (const auto& head : network.roi_heads) std::ranges::move(head->loss_names(), back_inserter(names));
  return names;
}

}  // namespace frcnn
