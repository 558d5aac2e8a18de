#pragma once

#include "detection/heads/forward_pass.h"

// The rows of a head that describes objects: the positive ROIs in training, and the detections in inference.
// A GPU runs all rows, so that shapes stay fixed. The CPU leaves the padding out.

namespace frcnn {

class PositiveRows {
 public:
  // `is_used` is [N, P] bool, for the first P of `rois`. It is false for all that are not positive.
  PositiveRows(ForwardPass& pass, const SampledRois& rois, const at::Tensor& is_used);

  // [N, at least P, ...] as [R, ...]. There is always a row, if only of padding.
  at::Tensor take(const at::Tensor& values) const;

  // [R, C, size, size]: the result of `graph` on the pooled ROIs.
  at::Tensor run(const Graph& graph, const RoiAlignOptions& pooling) const;

 private:
  ForwardPass& pass_;
  Proposals rois_;
  at::Tensor is_used_;  // [R]; undefined if the rows have no padding
  at::Tensor kept_;     // [R] int64, among the rows of `rois_`; undefined if that is all of them
};

// Each term's share of the loss, in the master type. `weights` and `is_used` are [N, terms]; an unused term
// has the weight 0.
at::Tensor object_loss_weights(const ForwardPass& pass, const at::Tensor& weights, const at::Tensor& is_used);

// [N, rows, ...]: for the first `rows` of `rois`, their objects' rows of `of_objects`, which is [N, G, ...].
at::Tensor matched_rows(const at::Tensor& of_objects, const SampledRois& rois, int64_t rows);

// Gives [R, width] float32 for pooled detections, their [R] int32 labels, which count from 1, and the [R, 4]
// boxes that were pooled.
using DescribeRows =
    std::function<at::Tensor(const at::Tensor& pooled, const at::Tensor& labels, const at::Tensor& boxes)>;

// Adds a head's output for each detection to the pass. It pools `boxes`, which are [N, D, 4] like theirs.
void describe_detections(ForwardPass& pass, const at::Tensor& boxes, const RoiAlignOptions& pooling,
                         int width, const DescribeRows& describe);

}  // namespace frcnn
