# A quarter-width ResNet-18 from scratch, for the demo and for trying things out on a CPU.
model:
  backbone: resnet18
  width: 16
  norm: batch
  weights: none
  fpn_channels: 32
  head_channels: 128
  anchors:
    sizes: [16, 32, 64, 128, 256]
  mask_head: {size: 16, channels: 32, convolutions: 2, shared_weights: true}
  keypoint_head: {size: 32, channels: 32, convolutions: 2, margin: 0.1}
input:
  short_side: 128
  max_side: 192
augment:
  scales: [0.75, 1.0]
train:
  steps: 600
  batch_size: 4
  accumulate: auto
  precision: fast
  lr: 0.002
  warmup_steps: 50
  clip_norm: 10
  anchors: {samples: 64}
  proposals: {top_per_level: 200, count: 128}
  rois: {samples: 32}
test:
  proposals: {top_per_level: 200, count: 64}
