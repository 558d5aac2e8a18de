#include "detection/heads/cascade.h"

#include <ATen/ops/stack.h>

#include "detection/heads/forward_pass.h"
#include "ops/selection.h"

namespace frcnn {

// Each stage asks for a closer box than the one before, and so has finer deltas.
Cascade::Cascade(Network& network, const ModelOptions& options, int class_count) {
  for (int index = 0; index < options.box_stages; ++index) {
    stages_.emplace_back(network, options, class_count,
                         BoxStage{.suffix = index == 0 ? "" : std::to_string(index + 1),
                                  .extra_iou = 0.1F * index,
                                  .coder = {kRoiCoder.centre * (index + 1), kRoiCoder.size * (index + 1)},
                                  .samples_rois = index == 0,
                                  .class_agnostic = index + 1 < options.box_stages});
  }
}

std::vector<std::string> Cascade::loss_names() const {
  std::vector<std::string> names;
  for (const BoxHead& stage : stages_) std::ranges::move(stage.loss_names(), back_inserter(names));
  return names;
}

void Cascade::forward(ForwardPass& pass) const {
  Proposals rois = pass.proposals;
  HeadOutput head;
  Tensors logits;
  for (const BoxHead& stage : stages_) {
    if (head.values.defined()) rois = apply_deltas(head, rois, pass.image_sizes);
    head = stage.run(pass, rois);
    if (!pass.is_training()) logits.push_back(head.values.narrow(1, 0, head.classes));
  }
  if (pass.is_training()) return;
  logits.back().copy_(at::stack(logits).mean(0));
  BoxHead::detect(pass, head, rois);
}

std::shared_ptr<const RoiHead> make_cascade(Network& network, const ModelOptions& options, int class_count) {
  return options.has_cascade() ? std::make_shared<Cascade>(network, options, class_count) : nullptr;
}

}  // namespace frcnn
