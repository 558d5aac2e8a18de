# A pretrained ResNet-18 with a narrow neck and head, sized for a laptop's CPU.
model:
  backbone: resnet18
  weights: timm/resnet18.a1_in1k
  fpn_channels: 64
  head_channels: 256
  anchors:
    sizes: [16, 32, 64, 128, 256]
input:
  short_side: 320
  max_side: 544
augment:
  scales: [0.8, 0.9, 1.0, 1.1]
train:
  epochs: 16
  batch_size: 4
  accumulate: auto
  precision: fast
  warmup_steps: 100
  clip_norm: 10
  proposals: {top_per_level: 1000, count: 500}
  rois: {samples: 128}
test:
  proposals: {top_per_level: 500, count: 300}
