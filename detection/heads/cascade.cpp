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
  const Candidates& last = pass.candidates;
  Tensors logits;
  for (const BoxHead& stage : stages_) {
    stage.run(pass, &stage == &stages_.front() ? pass.proposals
                                               : apply_deltas(last.head, last.rois, pass.image_sizes));
    if (!pass.is_training()) logits.push_back(last.head.values.narrow(1, 0, last.head.classes));
  }
  if (!pass.is_training()) {
    const at::Tensor all = at::stack(logits);
    const bool of_logits = pass.config.test.cascade_scores == CascadeScores::kLogits;
    logits.back().copy_(of_logits ? all.mean(0) : all.log_softmax(2).logsumexp(0));
  }
  BoxHead::finish(pass);
}

std::shared_ptr<const RoiHead> make_cascade(Network& network, const ModelOptions& options, int class_count) {
  return options.has_cascade() ? std::make_shared<Cascade>(network, options, class_count) : nullptr;
}

}  // namespace frcnn
