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

struct ProposalRows {
  int images;
  int rows;
  const Box* boxes;
  const int* counts;
};

ProposalRows read_proposals(OpCall& call, const Proposals& proposals) {
  const Box* boxes = call.input<Box>("proposals", proposals.boxes, at::kFloat, {kAnySize, kAnySize, 4});
  const auto images = static_cast<int>(proposals.boxes.size(0));
  return {images, static_cast<int>(proposals.boxes.size(1)), boxes,
          call.input<int>("the proposals' counts", proposals.counts, at::kInt, {images})};
}

}  // namespace

KeptBoxes batched_nms(const at::Tensor& boxes, const at::Tensor& scores, const at::Tensor& counts,
                      double iou) {
  OpCall call("nms", boxes.device());
  const bool is_double = call.element_type(boxes.scalar_type()) == ElementType::kFloat64;
  call.check("boxes", boxes, is_double ? at::kDouble : at::kFloat, {kAnySize, kAnySize, 4});
  const auto groups = static_cast<int>(boxes.size(0));
  const auto capacity = static_cast<int>(boxes.size(1));
  call.check("scores", scores, scores.scalar_type(), {groups, capacity});
  call.check_range("the IoU threshold", iou, 0, HUGE_VAL);
  const int* real_rows = call.input<int>("counts", counts, at::kInt, {groups});

  const at::Tensor padding = at::arange(capacity, counts.options()).ge(counts.unsqueeze(1));
  const at::Tensor order = std::get<1>(
      scores.detach().masked_fill(padding, -HUGE_VAL).sort(/*stable=*/true, 1, /*descending=*/true));
  const at::Tensor sorted = boxes.detach().gather(1, order.unsqueeze(2).expand_as(boxes)).contiguous();
  const at::Tensor kept = call.output({groups, capacity}, at::kInt);
  const at::Tensor kept_counts = call.output({groups}, at::kInt);
  call.run(&Kernels::suppress, {.is_double = is_double,
                                .lists = groups,
                                .capacity = capacity,
                                .boxes = sorted.const_data_ptr(),
                                .counts = real_rows,
                                .threshold = is_double ? iou : round_down(iou),
                                .limit = capacity,
                                .kept = rows_of<int>(kept),
                                .kept_counts = rows_of<int>(kept_counts)});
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
  job.images = static_cast<int>(image_sizes.size(0));
  for (int level = 0; level < grid.level_count; ++level) {
    const AnchorLevel& anchors = grid.levels[level];
    const at::Tensor& head = heads[level];
    job.heads[level] = {
        call.input("a head", head, head.scalar_type(), {job.images, kAnySize, anchors.height, anchors.width},
                   at::MemoryFormat::ChannelsLast),
        call.element_type(head.scalar_type())};
    job.channels[level] = static_cast<int>(head.size(1));
    call.check_range("the number of anchor shapes", anchors.shape_count, 1, kMaxAnchorShapes);
    call.check_range("a head's number of channels", job.channels[level], 5 * anchors.shape_count, HUGE_VAL);
  }
  Proposals result{call.output({job.images, options.count, 4}, at::kFloat),
                   call.output({job.images}, at::kInt)};
  job.boxes = rows_of<Box>(result.boxes);
  job.counts = rows_of<int>(result.counts);
  call.run(&Kernels::propose, job);
  return result;
}

SampledRois sample_rois(const Proposals& proposals, const GroundTruth& truth, const at::Tensor& keys,
                        const RoiSamplerOptions& options, CoderWeights coder) {
  OpCall call("sample_rois", proposals.boxes.device());
  call.check_range("samples", options.samples, 1, kMaxCandidates);
  call.check_range("positive_share", options.positive_share, 0, 1);
  call.check_range("foreground_from", options.foreground_from, 0, 1);
  const ProposalRows proposed = read_proposals(call, proposals);
  const int images = proposed.images;
  const Box* true_boxes = call.input<Box>("the true boxes", truth.boxes, at::kFloat, {images, kAnySize, 4});
  const auto rows = static_cast<int>(truth.boxes.size(1));
  SampledRois result{.boxes = call.output({images, options.samples, 4}, at::kFloat),
                     .labels = call.output({images, options.samples}, at::kLong),
                     .targets = call.output({images, options.samples, 4}, at::kFloat),
                     .weights = call.output({images, options.samples}, at::kFloat),
                     .counts = call.output({images}, at::kInt),
                     .matches = call.output({images, options.samples}, at::kLong)};
  call.run(&Kernels::sample,
           {.images = images,
            .proposal_rows = proposed.rows,
            .truth_rows = rows,
            .proposals = proposed.boxes,
            .proposal_counts = proposed.counts,
            .truth = true_boxes,
            .truth_labels = call.input<int>("the true labels", truth.labels, at::kInt, {images, rows}),
            .truth_weights = call.input<float>("the true weights", truth.weights, at::kFloat, {images, rows}),
            .truth_counts = call.input<int>("the true counts", truth.counts, at::kInt, {images}),
            .keys = call.input<int64_t>("keys", keys, at::kLong, {images}),
            .options = options,
            .coder = coder,
            .max_positives = static_cast<int>(static_cast<float>(options.samples) * options.positive_share),
            .boxes = rows_of<Box>(result.boxes),
            .labels = rows_of<int64_t>(result.labels),
            .targets = rows_of<BoxDeltas>(result.targets),
            .weights = rows_of<float>(result.weights),
            .matches = rows_of<int64_t>(result.matches),
            .counts = rows_of<int>(result.counts)});
  return result;
}

Proposals apply_deltas(const HeadOutput& head, const Proposals& proposals, const at::Tensor& image_sizes) {
  OpCall call("apply_deltas", head.values.device());
  const Box* boxes = call.input<Box>("proposals", proposals.boxes, at::kFloat, {kAnySize, kAnySize, 4});
  const auto images = static_cast<int>(proposals.boxes.size(0));
  const auto rois = static_cast<int>(proposals.boxes.size(1));
  const at::ScalarType type = head.values.scalar_type();
  const void* values = call.input("the head's values", head.values, type, {int64_t{images} * rois, kAnySize});
  head.check();
  Proposals moved{call.output(proposals.boxes.sizes(), at::kFloat), proposals.counts};
  call.run(&Kernels::apply_deltas,
           {.images = images,
            .rois = rois,
            .head = {values, call.element_type(type)},
            .width = static_cast<int>(head.values.size(1)),
            .first_delta = head.classes,
            .coder = head.coder,
            .proposals = boxes,
            .image_sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {images, 2}),
            .boxes = rows_of<Box>(moved.boxes)});
  return moved;
}

DetectionBatch select_detections(const HeadOutput& head, const Proposals& proposals,
                                 const at::Tensor& image_sizes, const DetectionOptions& options) {
  OpCall call("select_detections", head.values.device());
  call.check_range("max_detections", options.max_detections, 1, kMaxCandidates);
  call.check_range("nms_iou", options.nms_iou, 0, 1);
  const ProposalRows proposed = read_proposals(call, proposals);
  call.check_range("the number of proposals", proposed.rows, 0, kMaxCandidates);
  const int images = proposed.images;
  const int64_t rows = int64_t{images} * proposed.rows;
  const at::ScalarType type = head.values.scalar_type();
  const void* values = call.input("the head's values", head.values, type, {rows, kAnySize});
  head.check();
  const int classes = head.classes - 1;
  call.check_range("the number of classes", classes, 1, 65535);
  DetectionBatch result{.boxes = call.output({images, options.max_detections, 4}, at::kFloat),
                        .scores = call.output({images, options.max_detections}, at::kFloat),
                        .labels = call.output({images, options.max_detections}, at::kInt),
                        .counts = call.output({images}, at::kInt)};
  call.run(&Kernels::detect,
           {.images = images,
            .rois = proposed.rows,
            .classes = classes,
            .head = {values, call.element_type(type)},
            .width = static_cast<int>(head.values.size(1)),
            .shares_box = head.boxes == 1,
            .coder = head.coder,
            .proposals = proposed.boxes,
            .proposal_counts = proposed.counts,
            .image_sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {images, 2}),
            .options = options,
            .boxes = rows_of<Box>(result.boxes),
            .scores = rows_of<float>(result.scores),
            .labels = rows_of<int>(result.labels),
            .counts = rows_of<int>(result.counts)});
  return result;
}

}  // namespace frcnn
