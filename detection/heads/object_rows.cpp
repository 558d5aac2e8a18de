#include "detection/heads/object_rows.h"

namespace frcnn {

PositiveRows::PositiveRows(ForwardPass& pass, const SampledRois& rois, const at::Tensor& is_used)
    : pass_(pass) {
  const bool skips_padding = pass.runner.context().skips_padding;
  rois_.counts = rois.labels.gt(0).sum(1, /*keepdim=*/false, at::kInt);
  const int64_t rows = skips_padding ? std::max(1, rois_.counts.max().item<int>()) : is_used.size(1);
  rois_.boxes = rois.boxes.narrow(1, 0, rows);
  const at::Tensor used = take(is_used);
  if (!skips_padding) {
    is_used_ = used;
  } else if (const at::Tensor kept = used.nonzero().flatten(); kept.numel() < used.numel()) {
    kept_ = kept.numel() > 0 ? kept : kept.new_zeros({1});
  }
}

at::Tensor PositiveRows::take(const at::Tensor& values) const {
  const at::Tensor rows = values.narrow(1, 0, rois_.boxes.size(1)).flatten(0, 1);
  return kept_.defined() ? rows.index_select(0, kept_) : rows;
}

at::Tensor PositiveRows::run(const Graph& graph, const RoiAlignOptions& pooling) const {
  at::Tensor pooled = pass_.pool(rois_, pooling);
  if (kept_.defined()) pooled = pooled.permute({0, 2, 3, 1}).index_select(0, kept_).permute({0, 3, 1, 2});
  return pass_.runner.run(graph, pooled, {is_used_}).front();
}

// By default each image counts alike, so that neither ranks nor passes change the loss. torchvision takes the
// mean over the ROIs of a pass. The loss counts once for each box stage, so that a cascade does not drown it.
at::Tensor object_loss_weights(const ForwardPass& pass, const at::Tensor& weights,
                               const at::Tensor& is_used) {
  const double factor = static_cast<double>(pass.losses.rois.size()) / pass.config.train.batch_size;
  const at::Tensor wide = weights.to(pass.runner.context().placement.master_type());
  if (pass.config.loss.divisor == LossDivisor::kFixed)
    return wide.div(is_used.sum(1, /*keepdim=*/true).clamp_min(1)).mul(factor);
  return wide.div(is_used.sum().clamp_min(1)).mul(factor * static_cast<double>(wide.size(0)));
}

at::Tensor matched_rows(const at::Tensor& of_objects, const SampledRois& rois, int64_t rows) {
  const at::Tensor flat = of_objects.flatten(2);
  const at::Tensor matches = rois.matches.narrow(1, 0, rows).unsqueeze(2).expand({-1, -1, flat.size(2)});
  return flat.gather(1, matches).unflatten(2, of_objects.sizes().slice(2));
}

void describe_detections(ForwardPass& pass, const at::Tensor& boxes, const RoiAlignOptions& pooling,
                         int width, const DescribeRows& describe) {
  const DetectionBatch& found = pass.detections;
  const auto describe_part = [&](int first, int rows, const at::Tensor& counts) {
    const at::Tensor part = boxes.narrow(1, first, rows), labels = found.labels.narrow(1, first, rows).add(1);
    return describe(pass.pool({part, counts}, pooling), labels.flatten(), part.flatten(0, 1))
        .view({-1, rows, width});
  };
  if (!pass.runner.context().skips_padding)
    return pass.outputs.push_back(describe_part(0, static_cast<int>(found.boxes.size(1)), found.counts));

  constexpr int kRowsAtOnce = 32;  // so that the memory does not grow with the detections
  const at::Tensor counts = found.counts.minimum(found.scores.ge(pass.shown_from).sum(1, false, at::kInt));
  const int most = counts.max().item<int>();
  const at::Tensor outputs = found.boxes.new_zeros({found.boxes.size(0), found.boxes.size(1), width});
  for (int first = 0; first < most; first += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, most - first);
    outputs.narrow(1, first, rows).copy_(describe_part(first, rows, counts.sub(first)));
  }
  pass.outputs.push_back(outputs);
}

}  // namespace frcnn
