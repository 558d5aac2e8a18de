# r50_fpn with the heavier heads of torchvision's second model. Group norm suits batches of any size.
base: r50_fpn
model:
  head_norm: group
  rpn_convolutions: 2
  head_convolutions: 4
