#include "detection/config/reader.h"
#include "detection/network/backbones/backbones.h"

namespace frcnn {
namespace {

class Section {
 public:
  Section(std::vector<Key>& keys, std::string name) : keys_(keys), name_(std::move(name)) {}

  void operator()(const char* name, Binding binding, const char* meaning) const {
    keys_.push_back({name_ + "." + name, std::move(binding), meaning});
  }

 private:
  std::vector<Key>& keys_;
  std::string name_;
};

Binding precision(Precision& field) { return choice(field, {"auto", "fp32", "bf16", "fp16", "fast"}); }
Binding when(When& field) { return choice(field, {"auto", "always", "never"}); }

Binding backbone(std::string& field) {
  std::vector<std::string> names;
  for (const BackboneName& row : list_backbones()) names.emplace_back(row.name);
  return choice(
      names, [names, &field](size_t index) { field = names[index]; },
      [names, &field] { return static_cast<size_t>(std::ranges::find(names, field) - names.begin()); });
}

void model_keys(const Section& key, ModelOptions& model) {
  key("backbone", backbone(model.backbone), "The backbone network.");
  key("neck", choice(model.neck, {"fpn", "c4"}),
      "A feature pyramid, or one feature map of stride 16 with the backbone's last stage as the box head.");
  key("width", value(model.width),
      "Scales the backbone's channels: 64 is the usual width, which pretrained weights need.");
  key("stride_in_1x1", value(model.stride_in_1x1),
      "Puts the stride of a ResNet's bottleneck in its first convolution, as in detectron2's weights from "
      "MSRA.");
  key("norm", choice(model.norm, {"frozen", "batch", "group"}),
      "A ResNet's norm layers: `frozen` batch norm for pretrained weights, the others from scratch.");
  key("norm_epsilon", value(model.norm_epsilon), "Added to the variance in batch and group norms.");
  key("weights", path(model.weights),
      "The weights that training starts from: a safetensors or .pth file, its URL, a Hugging Face id with or "
      "without `@REVISION`, `imagenet` for timm's weights of the backbone, `coco`, `coco-masks` or `none`.");
  key("classes_from", value(model.classes_from),
      "Initialises a new class from one that the detector in `model.weights` knows, such as `{van: truck}`.");
  key("frozen_stages", value(model.frozen_stages),
      "The number of backbone stages that are not trained: 1 is the stem, 2 adds the first blocks, 5 is all. "
      "Training from scratch with batch or group norm freezes none.");
  key("stochastic_depth", value(model.stochastic_depth),
      "The drop path rate of ConvNeXt's last block. The rate rises from 0 at the first block.");
  key("fpn_channels", value(model.fpn_channels),
      "Channels of the feature pyramid, the RPN and the box head's convolutions.");
  key("head_channels", value(model.head_channels), "Width of the box head's linear layers.");
  key("rpn_convolutions", value(model.rpn_convolutions),
      "The number of hidden 3 x 3 convolutions in the RPN.");
  key("head_convolutions", value(model.head_convolutions),
      "3 x 3 convolutions in the box head, before one linear layer. With 0 it has two linear layers.");
  key("head_norm", choice(model.head_norm, {"frozen", "batch", "group", "none"}),
      "The norm after the convolutions of the feature pyramid, the box head and the mask head.");
  key("class_agnostic_boxes", value(model.class_agnostic_boxes),
      "Predicts one box for each ROI, instead of one for each class.");
  key("box_stages", value(model.box_stages),
      "The number of box heads in a Cascade R-CNN. Each refines the boxes of the one before, and needs 0.1 "
      "more IoU for a positive. `c4` always has one.");
  key("anchors.sizes", list_or_auto(value(model.anchors.sizes), model.anchors.fits_data),
      "The anchor size on each of the five pyramid levels, in input pixels. `c4` puts all sizes on its one "
      "map. `auto` fits them to the training boxes.");
  key("anchors.ratios", value(model.anchors.ratios), "The anchors' aspect ratios, as height over width.");
  key("anchors.rounded", value(model.anchors.rounded),
      "Rounds anchor corners and strides as torchvision does.");
  key("pooling.mode", choice(model.pooling.mode, {"align", "max"}),
      "`align` is ROIAlign. `max` is ROI max pooling, which ignores `sampling_ratio` and `aligned`.");
  key("pooling.size", value(model.pooling.size), "Bins along each side of a pooled ROI.");
  key("pooling.sampling_ratio", value(model.pooling.sampling_ratio),
      "Samples along each side of a bin; 0 adapts to the ROI's size.");
  key("pooling.aligned", value(model.pooling.aligned), "Corrects ROIAlign's half-pixel offset.");
  key("pooling.margin", value(model.pooling.margin),
      "How far past each side of an ROI the box heads pool, as a fraction of its size, so that they see the "
      "object's edges.");
  key("masks", value(model.masks), "Adds Mask R-CNN's head, which gives each detection a mask.");
  key("mask_head.size", value(model.mask_head.size),
      "Cells along each side of a predicted mask, before it is resized to its box.");
  key("mask_head.channels", value(model.mask_head.channels), "Channels of the mask head's layers.");
  key("mask_head.convolutions", value(model.mask_head.convolutions),
      "The number of 3 x 3 convolutions in the mask head.");
  key("mask_head.shared_weights", value(model.mask_head.shared_weights),
      "Adds weights that all classes share to each class's own in the last layer, which helps the rare "
      "classes.");
  key("keypoints", value(model.keypoints),
      "Adds Keypoint R-CNN's head, which gives each detection its keypoints.");
  key("keypoint_head.size", value(model.keypoint_head.size),
      "Cells along each side of a keypoint's heatmap.");
  key("keypoint_head.channels", value(model.keypoint_head.channels),
      "Channels of the keypoint head's layers.");
  key("keypoint_head.convolutions", value(model.keypoint_head.convolutions),
      "The number of 3 x 3 convolutions in the keypoint head.");
  key("keypoint_head.margin", value(model.keypoint_head.margin),
      "How far the heatmaps reach past each side of the box, as a fraction of its size.");
  key("skeleton.names", value(model.skeleton.names),
      "The names of the keypoints; empty takes the dataset's.");
  key("skeleton.limbs", value(model.skeleton.limbs),
      "The lines of a drawn skeleton, each as the indices of two keypoints, from 0; empty takes the "
      "dataset's.");
  key("skeleton.flip", value(model.skeleton.flip),
      "For each keypoint, the index of the one that it becomes in a mirror; empty goes by the dataset.");
  key("skeleton.sigmas", value(model.skeleton.sigmas),
      "Each keypoint's tolerance in keypoint AP; empty takes the dataset's, or COCO's for COCO's names, or "
      "0.05.");
  key("skeleton.classes", value(model.skeleton.classes),
      "For each class that lacks some keypoints, the indices of those that it has, such as `{ball: \"\", "
      "racket: "
      "\"0 1\"}`. Training fills it in from the labels.");
  key("rotated", value(model.rotated), "Gives each detection a rotated box too, which the last NMS goes by.");
}

void input_keys(const Section& key, InputOptions& input) {
  key("short_side", value(input.short_side),
      "Images are resized so that their shorter side has this many pixels.");
  key("max_side", value(input.max_side),
      "The limit on the longer side. An image that would exceed it is made smaller.");
  key("tile", value(input.tile),
      "Cuts large images into square tiles of this side, in original pixels. Each tile is resized like a "
      "whole image. 0 turns tiling off.");
  key("tile_overlap", value(input.tile_overlap),
      "The minimum overlap of neighbouring tiles in inference, as a fraction of their side.");
  key("rounding", choice(input.rounding, {"nearest", "floor"}),
      "How the resized width and height are rounded to whole pixels.");
  key("resampling", choice(input.resampling, {"bilinear", "antialiased"}),
      "How images are resized. `bilinear` reads the four nearest pixels. `antialiased` averages all that a "
      "new pixel covers, exactly as Pillow and detectron2 do.");
  key("bit_depth", or_auto(value(input.bit_depth)),
      "The number of bits that 16-bit images really use; `auto` measures it on the training split.");
  key("mean", value(input.mean), "The mean for normalising RGB values, on a scale of 0 to 1.");
  key("std", value(input.std), "The standard deviation for normalising RGB values.");
}

void data_keys(const Section& key, DataOptions& data) {
  key("path", paths(data),
      "A dataset folder, a COCO JSON file or a YOLO `data.yaml`, or a list of them to join; the same as "
      "`--data`.");
  key("format", choice(data.format, {"auto", "coco", "voc", "yolo", "cvat", "labelme", "csv", "dota"}),
      "The format of the annotations.");
  key("train", value(data.train),
      "The training split's file or folder within the dataset, if not the detected one.");
  key("val", value(data.val), "The same for the validation split.");
  key("test", value(data.test), "The same for the test split.");
  key("images", value(data.images), "The folder that image names are relative to, if not the detected one.");
  key("classes", value(data.classes), "The classes to use, in order; empty takes the dataset's.");
  key("rename", value(data.rename),
      "New names for classes, such as `{van: car}`. Classes that end up with the same name are merged.");
  key("voc_one_based", value(data.voc_one_based),
      "Reads VOC corners as the devkit's 1-based inclusive pixels.");
  key("encoding", value(data.encoding),
      "The code page of text files without a byte-order mark, such as `gbk` or `windows-1251`; empty for "
      "Unicode.");
  key("crowds", choice(data.crowds, {"auto", "ignored", "objects"}),
      "How to treat annotations marked `iscrowd`. `auto` makes them ignore regions, except for masks from "
      "CVAT, which marks them all.");
  key("unlabelled_classes", choice(data.unlabelled_classes, {"unknown", "absent"}),
      "How to treat a class that a joined dataset does not list, or that LVIS's lists do not cover for an "
      "image. `unknown` neither trains it as background there nor scores it.");
  key("holdout_share", value(data.holdout_share),
      "The fraction of the training images that is held out for validation if there is no `val` split.");
  key("holdout_seed", value(data.holdout_seed), "The seed that chooses the held-out images.");
  key("holdout_by", choice(data.holdout_by, {"auto", "source", "name", "scene"}),
      "Which images stay on the same side of the hold-out. `source` groups the tiles and augmented copies of "
      "a photo, `scene` also the frames of a video, and `name` nothing. `auto` is `scene` for a new run.");
  key("holdout_of", value(data.holdout_of),
      "Set by training: a hash of the images that it split, so that `eval` can recognise them.");
  key("max_unreadable_share", value(data.max_unreadable_share),
      "The fraction of the training images that may be unreadable and skipped before training stops.");
  key("workers", or_auto(value(data.workers)), "Loader threads. The result does not depend on their number.");
  key("prefetch", value(data.prefetch), "Batches that the loader may prepare ahead.");
}

void augment_keys(const Section& key, AugmentOptions& augment) {
  key("scales", value(augment.scales),
      "Multi-scale training: each step multiplies the input size by one of these factors.");
  key("horizontal_flip", value(augment.horizontal_flip),
      "The probability of flipping an image left to right.");
  key("vertical_flip", value(augment.vertical_flip), "The probability of flipping an image top to bottom.");
  key("quarter_turns", value(augment.quarter_turns),
      "The probability of turning an image by 90, 180 or 270 degrees. 0.75 makes all four directions equally "
      "likely.");
  key("rotation", value(augment.rotation), "The probability of turning an image by a random angle.");
  key("max_degrees", value(augment.max_degrees), "The limit on that angle, in either direction.");
  key("crop", value(augment.crop),
      "Random crop, before resizing: each side keeps a random fraction between this value and 1.");
  key("zoom", list_or_auto(value(augment.zoom), augment.zoom_is_auto),
      "Large-scale jitter: each resized image is scaled by a log-uniform factor in this range, and cropped "
      "to the canvas at a random position. `auto` follows the run's length, as it does for the keys below.");
  key("mosaic", or_auto(value(augment.mosaic), kByLength),
      "The probability of combining an image with three others in a mosaic.");
  key("copy_paste", or_auto(value(augment.copy_paste), kByLength),
      "The probability of pasting objects of another image onto an image, cut out by their masks. It needs "
      "`model.masks`.");
  key("plain_share", value(augment.plain_share),
      "The fraction of the run, at its end, that has no crops, zoom, mosaics or pasted objects.");
  key("min_visible", value(augment.min_visible),
      "A box with less than this fraction visible after cropping is neither object nor background.");
  key("color.brightness", or_auto(value(augment.color.brightness), kByLength),
      "Brightness is multiplied by a random factor within this distance of 1.");
  key("color.contrast", or_auto(value(augment.color.contrast), kByLength), "The same for contrast.");
  key("color.saturation", or_auto(value(augment.color.saturation), kByLength), "The same for saturation.");
  key("color.hue", value(augment.color.hue), "The largest hue shift, as a fraction of the colour circle.");
  key("repeat_below", value(augment.repeat_below),
      "The threshold t of repeat-factor sampling. If a class is in a fraction f < t of the images, those are "
      "shown sqrt(t / f) times an epoch.");
}

void loss_keys(const Section& key, LossOptions& loss) {
  key("box", choice(loss.box, {"l1", "smooth_l1", "giou"}),
      "The box loss. Smooth L1 has beta 1/9. The box head weights GIoU by 10, like its centre deltas.");
  key("box_weight", value(loss.box_weight), "Multiplies the box heads' box loss.");
  key("quality", value(loss.quality),
      "IoU-aware scores: a positive ROI's target score is 1 - quality x (1 - IoU of its refined box).");
  key("divisor", choice(loss.divisor, {"fixed", "sampled"}),
      "Normalises the losses by the configured number of samples or, like torchvision, by those drawn.");
  key("class_weights.scheme",
      choice(loss.class_weights.scheme, {"none", "inverse_frequency", "effective_number"}),
      "Weights each object in the ROI heads' losses by the rarity of its class. The mean weight is 1.");
  key("class_weights.beta", value(loss.class_weights.beta),
      "A class of n boxes has the effective number (1 - beta^n) / (1 - beta).");
  key("class_weights.by_name", value(loss.class_weights.by_name),
      "Factors for single classes on top of the scheme, such as `{cat: 2}`.");
}

void proposal_keys(const Section& key, ProposalOptions& proposals) {
  key("proposals.top_per_level", value(proposals.top_per_level),
      "The number of top-scoring anchors on each level that enter the RPN's NMS.");
  key("proposals.count", value(proposals.count), "Proposals kept for each image after NMS.");
  key("proposals.nms_iou", value(proposals.nms_iou), "The IoU threshold of the RPN's NMS.");
}

void train_keys(const Section& key, TrainOptions& train) {
  key("epochs", value(train.epochs),
      "Passes over the training split. Setting it clears an inherited `train.minutes` or `train.steps`.");
  key("minutes", value(train.minutes),
      "The time that the run should take; overrides `train.epochs` unless 0. The run times a few steps, and "
      "sets `train.steps` from them. Setting it clears an inherited `train.steps`.");
  key("steps", value(train.steps), "Optimizer steps; overrides both of the above unless 0.");
  key("batch_size", value(train.batch_size),
      "Images in one optimizer step, in total over all GPUs and accumulation passes.");
  key("accumulate", or_auto(value(train.accumulate), kAuto),
      "Gradient accumulation: the passes in each step. `auto` is the fewest that fit the GPU's memory.");
  key("seed", value(train.seed), "Seeds new weights, the order of the data, augmentation and sampling.");
  key("optimizer", choice(train.optimizer, {"sgd", "adamw", "cautious_adamw"}),
      "The update rule. SGD and AdamW are PyTorch's. Cautious AdamW skips the weights whose momentum opposes "
      "their gradient, and moves the others 1.5 times as far.");
  key("lr", or_auto(value(train.lr), kAuto),
      "The peak learning rate. `auto` is 0.02 x batch / 16 for SGD. For AdamW it is 2e-4 x sqrt(batch / 8); "
      "a run of under 20,000 steps multiplies that by sqrt(20,000 / steps), up to 1e-3.");
  key("pretrained_lr_factor", or_auto(value(train.pretrained_lr_factor), kAuto),
      "Multiplies the learning rate of the layers that come from `model.weights`. Under AdamW, `auto` sets "
      "it from the magnitude of each layer's weights, and scales a new FPN's laterals to the backbone's "
      "outputs. Under SGD, `auto` is 1.");
  key("backbone_lr_factor", value(train.backbone_lr_factor),
      "Multiplies that factor again for a pretrained backbone.");
  key("momentum", value(train.momentum), "SGD's momentum, or AdamW's first beta.");
  key("weight_decay", or_auto(value(train.weight_decay), kAuto),
      "`auto` is 1e-4 for SGD and 0.05 for AdamW.");
  key("decay_norms_and_biases", value(train.decay_norms_and_biases),
      "Applies weight decay to norms and biases too.");
  key("clip_norm", value(train.clip_norm), "Clips the whole gradient to this L2 norm; 0 turns clipping off.");
  key("warmup_steps", value(train.warmup_steps),
      "Steps of linear learning rate warm-up, limited to a fifth of the run.");
  key("decay", choice(train.decay, {"cosine", "step", "constant", "linear"}),
      "The learning rate schedule after the warm-up.");
  key("decay_at", value(train.decay_at),
      "The fractions of the run at which the `step` schedule divides the learning rate by ten.");
  key("decay_share", value(train.decay_share),
      "The fraction of the run, at its end, over which the `linear` schedule falls from the peak rate to "
      "zero.");
  key("ema", or_auto(value(train.ema), kAuto),
      "The decay of an exponential moving average of the weights, which is then evaluated and saved in their "
      "place; 0 turns it off. At step t the decay is at most t / (t + 9). `auto` is 1 - 20 / steps, from "
      "0.995 to 0.9999.");
  key("precision", precision(train.precision),
      "The precision of the layers in training. `auto` is fp32 on the CPU, bf16 on GPUs that support it, and "
      "fp16 with loss scaling on older ones. `fast` is the same, but uses bf16 on a CPU that supports it.");
  key("deterministic", value(train.deterministic),
      "Asks cuDNN and cuBLAS for repeatable results. CPU runs are always repeatable.");
  key("cuda_graphs", value(train.cuda_graphs), "Replays each step as one CUDA graph.");
  key("validate_every", or_auto(value(train.validate_every)),
      "Steps between validations. `auto` validates at the end of an epoch, about ten times a run.");
  key("checkpoint_every", or_auto(value(train.checkpoint_every)),
      "Steps between checkpoints, in addition to the one at each validation. `auto` is every ten minutes.");
  key("patience", value(train.patience),
      "Early stopping: ends the run after this many validations in a row without a better AP; 0 is off.");
  key("validation_loss_images", value(train.validation_loss_images),
      "The number of evenly spaced validation images on which the validation loss is computed; 0 skips it.");
  key("log_every", value(train.log_every), "Steps between rows of `metrics.jsonl`.");
  key("anchors.background_below", value(train.anchors.background_below),
      "An anchor with a lower IoU is negative.");
  key("anchors.foreground_from", value(train.anchors.foreground_from),
      "An anchor with at least this IoU is positive, as is each box's best anchor.");
  key("anchors.samples", value(train.anchors.samples), "Anchors sampled in each image for the RPN's losses.");
  key("anchors.positive_share", value(train.anchors.positive_share),
      "The largest fraction of positives among the samples.");
  proposal_keys(key, train.proposals);
  key("rois.samples", value(train.rois.samples), "ROIs sampled in each image for the box head's losses.");
  key("rois.positive_share", value(train.rois.positive_share),
      "The largest fraction of positives among the samples.");
  key("rois.foreground_from", value(train.rois.foreground_from),
      "An ROI with at least this IoU is positive.");
}

void test_keys(const Section& key, TestOptions& test) {
  key("precision", precision(test.precision),
      "The precision of the layers in inference. `auto` and `fast` mean the same as in training.");
  key("cuda_graphs", value(test.cuda_graphs),
      "Replays inference as one CUDA graph for each shape that recurs.");
  key("min_score", value(test.detections.min_score), "Only detections with a higher score are kept.");
  key("nms_iou", value(test.detections.nms_iou), "The IoU threshold of the final NMS within each class.");
  key("voting_iou", value(test.detections.voting_iou),
      "Box voting: each detection's box becomes a weighted mean of the candidates of its class whose IoU "
      "with it is above this; 1 turns it off.");
  key("nms_across_classes", value(test.nms_across_classes),
      "Also applies NMS between detections of different classes.");
  key("classes", value(test.classes),
      "Detects only these classes, without changing their scores; empty detects every class.");
  key("max_detections", value(test.detections.max_detections),
      "The most detections that are kept and scored for each image or tile. For dense images, training "
      "raises this and the proposal limits unless you set them.");
  key("mask_pasting", choice(test.mask_pasting, {"exact", "rounded"}),
      "How a mask is resized to its box. `rounded` first widens the box to whole pixels, as torchvision "
      "does.");
  key("keypoint_decoding", choice(test.keypoint_decoding, {"mean", "bicubic"}),
      "Where a keypoint lies: at the `mean` of its heatmap around the peak, or at the highest pixel after a "
      "`bicubic` resize to its box, as in torchvision and detectron2.");
  key("cascade_scores", choice(test.cascade_scores, {"logits", "probabilities"}),
      "What is averaged over a cascade's stages. detectron2 averages the probabilities.");
  proposal_keys(key, test.proposals);
}

void dist_keys(const Section& key, DistOptions& dist) {
  key("timeout", value(dist.timeout),
      "The job fails if a rank has not joined, or has not responded, for this many seconds.");
  key("stall_timeout", value(dist.stall_timeout),
      "The job fails if all ranks are alive but make no progress for this many seconds.");
  key("bucket_megabytes", value(dist.bucket_megabytes),
      "Gradients are summed over the ranks in buckets of at least this size.");
  key("compression", choice(dist.compression, {"none", "bf16"}),
      "`bf16` rounds the gradients for the all-reduce, which halves its traffic.");
}

void gpu_keys(const Section& key, GpuOptions& gpu) {
  key("fused_convolutions", value(gpu.fused_convolutions),
      "Fuses the bias, the residual and the ReLU into cuDNN's convolution.");
  key("blocked_stem", value(gpu.blocked_stem),
      "Runs the half-precision stem on blocks of 2 x 2 pixels, which suits tensor cores.");
  key("fused_convnext", value(gpu.fused_convnext),
      "Fuses each LayerNorm, GELU and layer scale of a ConvNeXt with the bias and the residual.");
  key("autotune", when(gpu.autotune),
      "Has cuDNN benchmark its algorithms for each canvas size in training. `auto` does so in runs of at "
      "least 2,000 steps for each size.");
}

void cpu_keys(const Section& key, CpuOptions& cpu) {
  key("winograd", when(cpu.winograd),
      "Uses Winograd's algorithm for 3 x 3 convolutions, which changes the rounding; `auto` where faster.");
}

}  // namespace

std::vector<Key> bind_keys(Config& config) {
  std::vector<Key> keys;
  model_keys({keys, "model"}, config.model);
  input_keys({keys, "input"}, config.input);
  data_keys({keys, "data"}, config.data);
  augment_keys({keys, "augment"}, config.augment);
  loss_keys({keys, "loss"}, config.loss);
  train_keys({keys, "train"}, config.train);
  test_keys({keys, "test"}, config.test);
  dist_keys({keys, "dist"}, config.dist);
  gpu_keys({keys, "gpu"}, config.gpu);
  cpu_keys({keys, "cpu"}, config.cpu);
  return keys;
}

}  // namespace frcnn
