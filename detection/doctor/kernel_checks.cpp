// Each of our own kernels, in each type. The inputs have no ties that a device's exp could decide.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>
#include <torch/csrc/autograd/autograd.h>

#include "data/images/geometry.h"
#include "detection/doctor/checks.h"
#include "ops/epilogue.h"
#include "ops/group_norm.h"
#include "ops/losses.h"
#include "ops/maps.h"
#include "ops/mask_bitmap.h"
#include "ops/masks.h"
#include "ops/pool_pyramid.h"
#include "ops/prepare_images.h"
#include "ops/rotated_box.h"
#include "ops/selection.h"
#include "ops/update.h"

namespace frcnn {
namespace {

constexpr int kImages = 2;
constexpr int kBoxes = 40;
constexpr int kRows = kImages * kBoxes;
constexpr int kChannels = 16;
constexpr ImageSize kCanvas{96, 128};

struct Trial {
  const Subject& subject;
  at::ScalarType type;
  Noise noise;

  at::Tensor features(at::IntArrayRef shape) { return noise.normal(shape, type); }
  at::Tensor map(int level) { return features({kImages, kChannels, 24 >> level, 32 >> level}); }

  at::Tensor boxes(int count) {
    const at::Tensor corners = noise.uniform({kImages, count, 2}, 0, 60);
    return at::cat({corners, corners.add(noise.uniform({kImages, count, 2}, 1, 5.5).exp())}, 2);
  }
};

at::Tensor counts() { return at::tensor({kBoxes, kBoxes - 7}, at::kInt); }
at::Tensor image_sizes() {
  return at::tensor({kCanvas.height, kCanvas.width, 80, 101}, at::kInt).view({kImages, 2});
}

Deviation pooling(Trial& trial, PoolMode mode) {
  const at::Tensor places =
      trial.noise.uniform({kImages, 8, 4}, 0, 1).mul(at::tensor({2, 12, 16, 1})).to(at::kInt);
  const Tensors inputs{trial.map(0),
                       trial.map(1),
                       trial.features({kRows, kChannels, 7, 7}),
                       trial.features({kImages * 8, kChannels, 3, 3}),
                       trial.boxes(kBoxes),
                       counts(),
                       places};
  return compare_op(
      trial.subject, inputs, 4,
      [&](const Tensors& in) {
        const Pyramid pyramid{{in[0].requires_grad_(), in[1].requires_grad_()}, 2, 2};
        const PooledPyramid pooled = pool_rois_and_patches(pyramid, in[4], in[5], {.mode = mode}, in[6], 3);
        const at::Tensor later = pool_rois_again(pooled, in[4].flip(0), in[5], {.mode = mode}).rois;
        Tensors results =
            torch::autograd::grad({pooled.rois, pooled.patches, later}, pyramid.maps, {in[2], in[3], in[2]});
        results.insert(results.end(), {pooled.rois, pooled.patches});
        return results;
      },
      /*roundings=*/2);
}

Deviation proposals(Trial& trial) {
  const AnchorGrid grid = make_anchor_grid(kCanvas, {}, {});
  Tensors inputs;
  for (int level = 0; level < grid.level_count; ++level)
    inputs.push_back(trial.features({kImages, 16, grid.levels[level].height, grid.levels[level].width}));
  inputs.push_back(image_sizes());
  return compare_op(trial.subject, inputs, grid.level_count, [&](const Tensors& in) {
    const Proposals found = propose({in.begin(), in.end() - 1}, grid, in.back(), {150, 200});
    return Tensors{found.boxes, found.counts};
  });
}

Deviation sampling(Trial& trial) {
  const Tensors inputs{trial.boxes(kBoxes),
                       counts(),
                       trial.boxes(9),
                       trial.noise.uniform({kImages, 9}, 1, 4).to(at::kInt),
                       trial.noise.uniform({kImages, 9}, 1, 2),
                       at::tensor({9, 4}, at::kInt),
                       at::tensor({5, 6}, at::kLong)};
  return compare_op(trial.subject, inputs, 0, [](const Tensors& in) {
    const SampledRois rois = sample_rois({in[0], in[1]}, {in[2], in[3], in[4], in[5]}, in[6], {24});
    return Tensors{rois.boxes, rois.labels, rois.targets, rois.weights, rois.counts, rois.matches};
  });
}

Deviation detections(Trial& trial) {
  return compare_op(trial.subject,
                    {trial.features({kRows, 24}), trial.boxes(kBoxes), counts(), image_sizes()}, 1,
                    [](const Tensors& in) {
                      const DetectionBatch found = select_detections(
                          {in[0], 4, 4}, {in[1], in[2]}, in[3], {.max_detections = 20, .voting_iou = 0.6F});
                      return Tensors{found.boxes, found.scores, found.labels, found.counts};
                    });
}

Deviation rotated_detections(Trial& trial) {
  const at::Tensor rectangles =
      at::cat({trial.noise.uniform({kImages, kBoxes, 2}, 0, 20),
               trial.noise.normal({kImages, kBoxes, 4}).mul(4).add(at::tensor({16, 0, 0, 16}))},
              2);
  const Tensors inputs{trial.features({kRows, 24}),
                       trial.boxes(kBoxes),
                       counts(),
                       image_sizes(),
                       rectangles,
                       trial.noise.normal({kImages, kBoxes, kMomentCount})};
  return compare_op(trial.subject, inputs, 1, [](const Tensors& in) {
    const at::Tensor ious = rotated_ious(in[4], in[4]);
    const DetectionBatch found =
        select_detections({in[0], 4, 4}, {in[1], in[2]}, in[3], {.max_detections = 20, .voting_iou = 0.6F},
                          {in[5], ious, in[5].select(2, 0).sigmoid()});
    return Tensors{ious, found.boxes, found.scores, found.moments, found.counts};
  });
}

Deviation refined_boxes(Trial& trial) {
  return compare_op(
      trial.subject, {trial.features({kRows, 8}), trial.boxes(kBoxes), counts(), image_sizes()}, 1,
      [](const Tensors& in) { return Tensors{apply_deltas({in[0], 4, 1}, {in[1], in[2]}, in[3]).boxes}; });
}

Deviation losses(Trial& trial) {
  const at::Tensor labels = trial.noise.uniform({kImages, kBoxes}, 0, 4).to(at::kLong);
  const Tensors inputs{trial.features({kRows, 24}),
                       labels,
                       trial.noise.normal({kImages, kBoxes, 4}),
                       trial.noise.uniform({kImages, kBoxes}, 0, 2),
                       counts(),
                       at::tensor({1, 0, 1, 1, 1, 1, 0, 0}, at::kByte).view({kImages, 4})};
  return compare_op(trial.subject, inputs, 1, [](const Tensors& in) {
    const HeadOutput head{in[0].requires_grad_(), 4, 4};
    const at::Tensor places = in[1].to(at::kInt).unsqueeze(2).expand({-1, -1, 4});
    const StageLosses rpn = anchor_losses(head, {places, in[3].floor(), in[2], in[3]}, {BoxLoss::kSmoothL1});
    const StageLosses roi = roi_losses(head, {{}, in[1], in[2], in[3], in[4]}, {0.1, true},
                                       {.box = BoxLoss::kGiou, .quality = 1}, in[5]);
    return Tensors{rpn.terms, rpn.gradient, roi.terms, roi.gradient};
  });
}

Deviation targets_of_masks(Trial& trial) {
  constexpr MaskBitmap kBitmap{3, 30, 20, {0.3F, 0, -2}, {0, -0.25F, 22}};
  const auto words = std::bit_cast<std::array<int, kMaskBitmapWords>>(kBitmap);
  const Tensors inputs{
      trial.boxes(kBoxes),
      trial.noise.uniform({kImages, kBoxes}, 0, 4).to(at::kLong),
      trial.noise.uniform({kImages, kBoxes}, 0.5, 2),
      trial.noise.uniform({kImages, kBoxes}, 0, 2).to(at::kLong),
      at::tensor(at::ArrayRef<int>(words)).mul(at::tensor({1, 0, 1, 1}, at::kInt).view({kImages, 2, 1})),
      trial.noise.uniform({kImages, 700}, 0, 256).to(at::kByte)};
  return compare_op(trial.subject, inputs, 0, [](const Tensors& in) {
    const MaskTargets targets = mask_targets({in[0], in[1], {}, in[2], {}, in[3]}, kBoxes / 2,
                                             {.mask_bitmaps = in[4], .mask_bytes = in[5]}, 18);
    return Tensors{targets.masks, targets.weights};
  });
}

Deviation outputs_of_masks(Trial& trial) {
  constexpr int kMasks = 5, kSide = 18, kWidth = 40;
  const Tensors inputs{trial.features({kMasks, 4 * kWidth, kSide / 2, kSide / 2}),
                       trial.noise.normal({kMasks, kWidth + 1}, at::kFloat, 0.3),
                       trial.noise.uniform({kMasks}, 100, 300),
                       trial.noise.uniform({kMasks, kSide, kSide}, 0, 1)};
  return compare_op(trial.subject, inputs, 3, [](const Tensors& in) {
    const MaskFeatures features{in[0].requires_grad_(), in[1]};
    const MaskLoss loss = mask_loss(features, in[3], in[2]);
    return Tensors{mask_probabilities(features), loss.term, loss.gradients.hidden,
                   loss.gradients.classifiers};
  });
}

Deviation images(Trial& trial) {
  constexpr PixelStatistics kStatistics{{0.5F, 0.4F, 0.3F}, {0.2F, 0.25F, 0.3F}};
  const at::Tensor pixels =
      trial.noise.uniform({kImages, kCanvas.height, kCanvas.width, 3}, 0, 256).to(at::kByte);
  return compare_op(trial.subject, {trial.features({1}), pixels, image_sizes()}, 1, [&](const Tensors& in) {
    const at::ScalarType type = in[0].scalar_type();
    const at::Tensor canvases = normalize_canvases(in[1], in[2], kStatistics, type);
    return Tensors{canvases, space_to_depth(canvases),
                   resize_and_normalize(in[1][0], {48, 64}, kCanvas, kStatistics, type)};
  });
}

Deviation epilogues(Trial& trial) {
  return compare_op(trial.subject, {trial.map(0), trial.map(0), trial.map(1), trial.features({kChannels})}, 4,
                    [](const Tensors& in) {
                      return Tensors{apply_epilogue(in[0].clone(), {in[3], in[1], false, true}),
                                     apply_epilogue(in[0].clone(), {in[3], in[2], true, false}),
                                     sum_gradients({in[0], in[1]}, in[1])};
                    });
}

Deviation maps(Trial& trial) {
  return compare_op(trial.subject, {trial.map(0)}, 1, [](const Tensors& in) {
    return Tensors{max_pool_map(in[0]), sum_pool_map(in[0]), sum_channels(in[0])};
  });
}

Deviation group_norm(Trial& trial) {
  const Tensors inputs{trial.map(0), trial.map(0), trial.noise.normal({kChannels}),
                       trial.noise.normal({kChannels})};
  return compare_op(trial.subject, inputs, 4, [](const Tensors& in) {
    const Tensors leaves{in[0].requires_grad_(), in[2].requires_grad_(), in[3].requires_grad_()};
    const at::Tensor output = normalize_groups(leaves[0], 4, leaves[1], leaves[2], 1e-5);
    Tensors results = torch::autograd::grad({output}, leaves, {in[1]});
    results.push_back(output);
    return results;
  });
}

Deviation update(Trial& trial) {
  constexpr int64_t kSize = 8 * kParameterBlock;
  const Tensors inputs{
      trial.features({kSize}),
      trial.noise.normal({kSize}),
      trial.noise.uniform({8}, 0.5, 2),
      at::tensor(at::IntArrayRef{0, kSize, kParameterBlock, 0, 1, std::bit_cast<int64_t>(0.5)})
          .view({1, kSegmentFields}),
      at::zeros({8}, at::kInt),
      at::tensor({0.1, 0.9, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0}, at::kDouble)};
  return compare_op(trial.subject, inputs, 3, [](const Tensors& in) {
    const auto zeros = [&] { return in[1].new_zeros({kSize}); };
    const FlatParameters flat{in[1],   in[0].clone(), zeros(), zeros(), zeros(),
                              zeros(), in[2],         in[3],   in[4],   in[5]};
    fold_parameters(flat);
    Tensors results{flat.compute.clone()};
    for (const OptimizerKind kind :
         {OptimizerKind::kAdamW, OptimizerKind::kSgd, OptimizerKind::kCautiousAdamW}) {
      store_gradients(in[0], flat.gradients, /*adds=*/true);
      update_parameters(flat, {.kind = kind, .weight_decay = 0.1, .clip_norm = 10});
    }
    results.insert(results.end(), {flat.weights, flat.compute, flat.average, flat.scalars});
    return results;
  });
}

}  // namespace

std::vector<Check> kernel_checks(const Subject& subject) {
  std::vector<Check> checks;
  const auto add = [&](const char* name, Deviation (*measure)(Trial&)) {
    checks.push_back({name, std::nullopt, [&subject, measure] {
                        Deviation worst;
                        for (const at::ScalarType type : checked_types(subject.device)) {
                          Trial trial{subject, type, {}};
                          worst.keep_worse(measure(trial));
                        }
                        return worst;
                      }});
  };
  add("input images", images);
  add("epilogues", epilogues);
  add("pooling and sums of maps", maps);
  add("GroupNorm", group_norm);
  add("proposals and NMS", proposals);
  add("ROI sampling", sampling);
  add("boxes of a cascade", refined_boxes);
  add("ROIAlign", [](Trial& trial) { return pooling(trial, PoolMode::kAlign); });
  add("ROI max pooling", [](Trial& trial) { return pooling(trial, PoolMode::kMax); });
  add("losses", losses);
  add("detections", detections);
  add("rotated IoU and NMS", rotated_detections);
  add("mask targets", targets_of_masks);
  add("masks and their loss", outputs_of_masks);
  add("optimizer", update);
  return checks;
}

}  // namespace frcnn
