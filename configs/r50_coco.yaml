# Fine-tunes torchvision's detector for COCO, with the conventions that it was trained under.
base: r50_fpn
model:
  weights: coco
  head_norm: frozen
  rpn_convolutions: 2
  head_convolutions: 4
  box_stages: 1
  anchors: {sizes: [32, 64, 128, 256, 512], rounded: true}
  pooling: {aligned: false, sampling_ratio: 2}
input:
  rounding: floor
