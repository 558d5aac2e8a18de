#include "common/require.h"
#include "detection/config/config.h"

namespace frcnn {
namespace {

constexpr double kMaxSteps = 1e9;

void validate_proposals(const std::string& key, const ProposalOptions& options) {
  require_between(key + ".top_per_level", options.top_per_level, 1, kMaxCandidates);
  require_between(key + ".count", options.count, 1, kMaxCandidates);
  require_between(key + ".nms_iou", options.nms_iou, 0, 1);
}

}  // namespace

void TrainOptions::validate() const {
  require_between("train.epochs", epochs, 1, 1e5);
  require_between("train.minutes", minutes, 0, 1e6);
  require_between("train.steps", steps, 0, kMaxSteps);
  require_between("train.batch_size", batch_size, 1, 4096);
  if (accumulate != kAuto) require_between("train.accumulate", accumulate, 1, batch_size);
  if (accumulate != kAuto && batch_size % accumulate != 0) {
    throw InputError("train.accumulate is {}, but must divide train.batch_size of {}", accumulate,
                     batch_size);
  }
  if (lr != kAuto) require_between("train.lr", lr, 0, 1e9);
  if (pretrained_lr_factor != kAuto)
    require_between("train.pretrained_lr_factor", pretrained_lr_factor, 0, 100);
  require_between("train.backbone_lr_factor", backbone_lr_factor, 0, 100);
  require_between("train.momentum", momentum, 0, 0.9999);
  if (weight_decay != kAuto) require_between("train.weight_decay", weight_decay, 0, 1);
  require_between("train.clip_norm", clip_norm, 0, 1e9);
  require_between("train.warmup_steps", warmup_steps, 0, kMaxSteps);
  require_list("train.decay_at", decay_at, 0, 8, 0, 1);
  require_between("train.decay_share", decay_share, 0.001, 1);
  if (ema != kAuto) require_between("train.ema", ema, 0, 0.999999);
  require_between("train.validate_every", validate_every, 0, kMaxSteps);
  require_between("train.checkpoint_every", checkpoint_every, 0, kMaxSteps);
  require_between("train.log_every", log_every, 1, kMaxSteps);
  require_between("train.patience", patience, 0, kMaxSteps);
  require_between("train.validation_loss_images", validation_loss_images, 0, kMaxSteps);
  anchors.validate();
  validate_proposals("train.proposals", proposals);
  require_between("train.rois.samples", rois.samples, 2, kMaxCandidates);
  require_between("train.rois.positive_share", rois.positive_share, 1.0 / rois.samples, 1);
  require_between("train.rois.foreground_from", rois.foreground_from, 0.01, 1);
}

void Config::validate() const {
  model.validate();
  input.validate();
  data.validate();
  augment.validate();
  loss.class_weights.validate();
  require_between("loss.box_weight", loss.box_weight, 0, 100);
  require_between("loss.quality", loss.quality, 0, 2);
  train.validate();
  require_between("test.voting_iou", test.detections.voting_iou, 0, 1);
  validate_proposals("test.proposals", test.proposals);
  require_between("test.min_score", test.detections.min_score, 0, 1);
  require_between("test.nms_iou", test.detections.nms_iou, 0, 1);
  require_between("test.max_detections", test.detections.max_detections, 1, kMaxCandidates);
  require_between("dist.timeout", dist.timeout, 1, 86400);
  require_between("dist.stall_timeout", dist.stall_timeout, 1, 7 * 86400);
  require_between("dist.bucket_megabytes", dist.bucket_megabytes, 0, 1e5);
}

}  // namespace frcnn
