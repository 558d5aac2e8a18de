#include "ops/selection.h"

#include <ATen/ops/arange.h>

#include <cmath>

#include "ops/op_call.h"

namespace frcnn {
namespace {

// A float is above `value` exactly if it is above the result.
float round_down(double value) {
  const auto nearest = static_cast<float>(value);
  return nearest > value ? std::nextafter(nearest, -HUGE_VALF) : nearest;
}

// What decoding the box head's deltas needs.
DetectionJob decoding_job(OpCall& call, const HeadOutput& head, const at::Tensor& proposals,
                          const at::Tensor& image_sizes) {
  DetectionJob job{.classes = head.classes - 1, .shares_box = head.boxes == 1, .coder = head.coder};
  job.proposals = call.input<Box>("proposals", proposals, at::kFloat, {kAnySize, kAnySize, 4});
  job.images = int_size(proposals, 0);
  job.rois = int_size(proposals, 1);
  job.image_sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {job.images, 2});
  const at::ScalarType type = head.values.scalar_type();
  job.head = {call.input("the head's values", head.values, type, {job.row(job.images, 0), kAnySize}),
              call.element_type(type)};
  job.width = int_size(head.values, 1);
  head.check();
  return job;
}

}  // namespace

KeptBoxes batched_nms(const at::Tensor& boxes, const at::Tensor& scores, const at::Tensor& counts,
                      double iou) {
  OpCall call("nms", boxes.device());
  const bool is_double = call.element_type(boxes.scalar_type()) == ElementType::kFloat64;
  call.check("boxes", boxes, is_double ? at::kDouble : at::kFloat, {kAnySize, kAnySize, 4});
  const int groups = int_size(boxes, 0);
  const int capacity = int_size(boxes, 1);
  call.check("scores", scores, scores.scalar_type(), {groups, capacity});
  call.check_range("the IoU threshold", iou, 0, HUGE_VAL);
  NmsJob job{.is_double = is_double,
             .lists = groups,
             .capacity = capacity,
             .counts = call.input<int>("counts", counts, at::kInt, {groups}),
             .threshold = is_double ? iou : round_down(iou),
             .limit = capacity};

  const at::Tensor padding = at::arange(capacity, counts.options()).ge(counts.unsqueeze(1));
  const at::Tensor order = std::get<1>(
      scores.detach().masked_fill(padding, -HUGE_VAL).sort(/*stable=*/true, 1, /*descending=*/true));
  const at::Tensor sorted = boxes.detach().gather(1, order.unsqueeze(2).expand_as(boxes)).contiguous();
  job.boxes = sorted.const_data_ptr();
  const at::Tensor kept = call.output_for(job.kept, {groups, capacity}, at::kInt);
  const at::Tensor kept_counts = call.output_for(job.kept_counts, {groups}, at::kInt);
  call.run(&Kernels::suppress, job);
  return {order.gather(1, kept.to(at::kLong)), kept_counts};
}

Proposals propose(const std::vector<at::Tensor>& heads, const AnchorGrid& grid, const at::Tensor& image_sizes,
                  const ProposalOptions& options) {
  OpCall call("propose", image_sizes.device());
  call.check_range("the number of levels", grid.level_count, 1, kMaxLevels);
  call.check_range("the number of heads", static_cast<double>(heads.size()), grid.level_count,
                   grid.level_count);
  call.check_range("top_per_level", options.top_per_level, 1, kMaxCandidates);
  call.check_range("count", options.count, 1, kMaxCandidates);
  call.check_range("nms_iou", options.nms_iou, 0, 1);
  ProposalJob job{.grid = grid, .options = options};
  job.image_sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {kAnySize, 2});
  job.images = int_size(image_sizes, 0);
  for (int level = 0; level < grid.level_count; ++level) {
    const AnchorLevel& anchors = grid.levels[level];
    const at::Tensor& head = heads[level];
    job.heads[level] = {call.input("a head", head, head.scalar_type(),
                                   {job.images, kAnySize, anchors.height, anchors.width}, kChannelsLast),
                        call.element_type(head.scalar_type())};
    job.channels[level] = int_size(head, 1);
    call.check_range("the number of anchor shapes", anchors.shape_count, 1, kMaxAnchorShapes);
    call.check_range("a head's number of channels", job.channels[level], 5 * anchors.shape_count, HUGE_VAL);
  }
  Proposals result{call.output_for(job.boxes, {job.images, options.count, 4}, at::kFloat),
                   call.output_for(job.counts, {job.images}, at::kInt)};
  call.run(&Kernels::propose, job);
  return result;
}

SampledRois sample_rois(const Proposals& proposals, const GroundTruth& truth, const at::Tensor& keys,
                        const RoiSamplerOptions& options, CoderWeights coder) {
  OpCall call("sample_rois", proposals.boxes.device());
  call.check_range("samples", options.samples, 1, kMaxCandidates);
  call.check_range("positive_share", options.positive_share, 0, 1);
  call.check_range("foreground_from", options.foreground_from, 0, 1);
  SamplingJob job{.options = options, .coder = coder};
  job.max_positives = options.most_positives();
  job.proposals = call.input<Box>("proposals", proposals.boxes, at::kFloat, {kAnySize, kAnySize, 4});
  const int images = int_size(proposals.boxes, 0);
  job.images = images;
  job.proposal_rows = int_size(proposals.boxes, 1);
  job.proposal_counts = call.input<int>("the proposals' counts", proposals.counts, at::kInt, {images});
  job.truth = call.input<Box>("the true boxes", truth.boxes, at::kFloat, {images, kAnySize, 4});
  job.truth_rows = int_size(truth.boxes, 1);
  job.truth_labels = call.input<int>("the true labels", truth.labels, at::kInt, {images, job.truth_rows});
  job.truth_weights =
      call.input<float>("the true weights", truth.weights, at::kFloat, {images, job.truth_rows});
  job.truth_counts = call.input<int>("the true counts", truth.counts, at::kInt, {images});
  job.keys = call.input<int64_t>("keys", keys, at::kLong, {images});
  SampledRois result{.boxes = call.output_for(job.boxes, {images, options.samples, 4}, at::kFloat),
                     .labels = call.output_for(job.labels, {images, options.samples}, at::kLong),
                     .targets = call.output_for(job.targets, {images, options.samples, 4}, at::kFloat),
                     .weights = call.output_for(job.weights, {images, options.samples}, at::kFloat),
                     .counts = call.output_for(job.counts, {images}, at::kInt),
                     .matches = call.output_for(job.matches, {images, options.samples}, at::kLong)};
  call.run(&Kernels::sample, job);
  return result;
}

Proposals apply_deltas(const HeadOutput& head, const Proposals& proposals, const at::Tensor& image_sizes) {
  OpCall call("apply_deltas", head.values.device());
  DetectionJob job = decoding_job(call, head, proposals.boxes, image_sizes);
  job.shares_box = true;
  Proposals moved{call.output_for(job.boxes, proposals.boxes.sizes(), at::kFloat), proposals.counts};
  call.run(&Kernels::apply_deltas, job);
  return moved;
}

at::Tensor rotated_ious(const at::Tensor& first, const at::Tensor& second) {
  OpCall call("rotated_ious", first.device());
  RotatedIouJob job{};
  job.first =
      call.input<RotatedBox>("the first boxes", first, at::kFloat, {kAnySize, kAnySize, kRotatedBoxFloats});
  job.groups = int_size(first, 0);
  job.rows = int_size(first, 1);
  job.second = call.input<RotatedBox>("the second boxes", second, at::kFloat,
                                      {job.groups, kAnySize, kRotatedBoxFloats});
  job.columns = int_size(second, 1);
  at::Tensor ious = call.output_for(job.ious, {job.groups, job.rows, job.columns}, at::kFloat);
  call.run(&Kernels::rotated_ious, job);
  return ious;
}

DetectionBatch select_detections(const HeadOutput& head, const Proposals& proposals,
                                 const at::Tensor& image_sizes, const DetectionOptions& options,
                                 const RotatedCandidates& rotated) {
  OpCall call("select_detections", head.values.device());
  call.check_range("max_detections", options.max_detections, 1, kMaxCandidates);
  call.check_range("nms_iou", options.nms_iou, 0, 1);
  DetectionJob job = decoding_job(call, head, proposals.boxes, image_sizes);
  call.check_range("the number of proposals", job.rois, 0, kMaxCandidates);
  call.check_range("the number of classes", job.classes, 1, 65535);
  job.proposal_counts = call.input<int>("the proposals' counts", proposals.counts, at::kInt, {job.images});
  job.options = options;
  const int slots = options.max_detections;
  DetectionBatch result{.boxes = call.output_for(job.boxes, {job.images, slots, 4}, at::kFloat),
                        .scores = call.output_for(job.scores, {job.images, slots}, at::kFloat),
                        .labels = call.output_for(job.labels, {job.images, slots}, at::kInt),
                        .counts = call.output_for(job.counts, {job.images}, at::kInt)};
  if (rotated.moments.defined()) {
    job.moments =
        call.input<float>("moments", rotated.moments, at::kFloat, {job.images, job.rois, kMomentCount});
    job.overlaps =
        call.input<float>("overlaps", rotated.overlaps, at::kFloat, {job.images, job.rois, job.rois});
    job.qualities = call.input<float>("qualities", rotated.qualities, at::kFloat, {job.images, job.rois});
    result.moments = call.output_for(job.voted_moments, {job.images, slots, kMomentCount}, at::kFloat);
  }
  call.run(&Kernels::detect, job);
  return result;
}

}  // namespace frcnn
