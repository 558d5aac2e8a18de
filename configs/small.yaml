# A pretrained ConvNeXt-Atto with a narrow neck and a cascade, sized for a laptop's CPU.
model:
  backbone: convnext_atto
  weights: imagenet
  fpn_channels: 128
  head_channels: 512
  box_stages: 3
  class_agnostic_boxes: true
  anchors: {sizes: auto}
  pooling: {margin: 0.2}
  mask_head: {size: 24, channels: 64, shared_weights: true}
  keypoint_head: {channels: 64, convolutions: 4, margin: 0.1}
input:
  short_side: 384
  max_side: 640
augment:
  scales: [0.8, 0.9, 1.0, 1.1]
  zoom: auto
  mosaic: auto
  copy_paste: auto
  color: {brightness: auto, contrast: auto, saturation: auto}
  plain_share: 0.1
loss:
  box_weight: 1.7
  quality: 1
train:
  epochs: 12
  batch_size: 4
  accumulate: auto
  optimizer: cautious_adamw
  precision: fast
  pretrained_lr_factor: auto
  backbone_lr_factor: 0.5
  warmup_steps: 100
  decay: linear
  ema: auto
  clip_norm: 10
  anchors: {foreground_from: 0.5}
  proposals: {top_per_level: 1000, count: 500}
  rois: {samples: 128}
test:
  min_score: 0.01
  voting_iou: 0.6
  proposals: {top_per_level: 500, count: 300}
