# torchvision's fasterrcnn_resnet50_fpn and its reference recipe, with all of its conventions. It proves the
# model correct, opens torchvision's checkpoints, and is the config of every speed comparison.
model:
  backbone: resnet50
  weights: timm/resnet50.tv_in1k
  anchors: {rounded: true}
  pooling: {aligned: false, sampling_ratio: 2}
input:
  rounding: floor
loss:
  box: smooth_l1
  divisor: sampled
train:
  epochs: 26
  batch_size: 16
  accumulate: auto
  optimizer: sgd
  decay_norms_and_biases: true
  warmup_steps: 1000
  decay: step
  decay_at: [0.6154, 0.8462]  # epochs 16 and 22
  proposals: {count: 2000}
test:
  mask_pasting: rounded
  keypoint_decoding: bicubic
