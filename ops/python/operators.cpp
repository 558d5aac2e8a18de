#include "ops/python/operators.h"

#include <ATen/ops/full.h>
#include <torch/library.h>

#include <algorithm>

#include "ops/pool_pyramid.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

// What lies outside an int is then refused by the op's own range check.
int saturate(int64_t value) { return static_cast<int>(std::clamp<int64_t>(value, -(1 << 30), 1 << 30)); }

at::Tensor counts_of(int64_t groups, int64_t rows, const at::Tensor& like) {
  return at::full({groups}, rows, like.options().dtype(at::kInt));
}

at::Tensor roi_align_operator(const at::Tensor& input, const at::Tensor& rois, double spatial_scale,
                              int64_t pooled_height, int64_t pooled_width, int64_t sampling_ratio,
                              bool aligned) {
  const RoiBins bins{saturate(pooled_height), saturate(pooled_width), saturate(sampling_ratio), aligned};
  return roi_align(input, rois, spatial_scale, bins);
}

at::Tensor multilevel_operator(at::TensorList maps, const at::Tensor& boxes,
                               const std::optional<at::Tensor>& counts, int64_t output_size,
                               int64_t sampling_ratio, bool aligned, int64_t first_level) {
  TORCH_CHECK(boxes.dim() == 3, "multilevel_roi_align: boxes has the shape ", boxes.sizes(),
              ", not [N, K, 4]");
  return pool_rois({maps.vec(), saturate(first_level), static_cast<int>(maps.size())}, boxes.to(at::kFloat),
                   counts ? counts->to(at::kInt) : counts_of(boxes.size(0), boxes.size(1), boxes),
                   {saturate(output_size), saturate(sampling_ratio), aligned});
}

// The result's length depends on the data, so this operator alone waits for the device.
at::Tensor nms_operator(const at::Tensor& dets, const at::Tensor& scores, double iou_threshold) {
  TORCH_CHECK(dets.dim() == 2 && dets.size(1) == 4, "nms: dets has the shape ", dets.sizes(), ", not [K, 4]");
  const at::Tensor boxes = dets.to(dets.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
  const KeptBoxes kept =
      batched_nms(boxes.unsqueeze(0), scores.unsqueeze(0), counts_of(1, dets.size(0), dets), iou_threshold);
  return kept.indices[0].narrow(0, 0, kept.counts.item<int>());
}

}  // namespace

void register_operators() {
  static torch::Library library(torch::Library::DEF, "frcnn", std::nullopt, __FILE__, __LINE__);
  library.def(
      "roi_align(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width, "
      "int sampling_ratio, bool aligned) -> Tensor");
  library.def(
      "multilevel_roi_align(Tensor[] maps, Tensor boxes, Tensor? counts=None, int output_size=7, "
      "int sampling_ratio=0, bool aligned=True, int first_level=2) -> Tensor");
  library.def("nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor");
  library.impl("roi_align", roi_align_operator);
  library.impl("multilevel_roi_align", multilevel_operator);
  library.impl("nms", nms_operator);
}

}  // namespace frcnn
