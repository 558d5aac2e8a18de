# torchvision's fasterrcnn_resnet50_fpn_v2, which also opens its checkpoints: live batch norm everywhere, two
# convolutions in the RPN, and a convolutional box head. The schedule is that of the first model.
base: torchvision_r50_fpn
model:
  norm: batch
  frozen_stages: 0
  head_norm: batch
  rpn_convolutions: 2
  head_convolutions: 4
