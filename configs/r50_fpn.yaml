# The standard detector: a pretrained ResNet-50 with FPN and a cascade at 800 x 1333, for a GPU.
model:
  backbone: resnet50
  weights: imagenet
  box_stages: 3
  anchors: {sizes: auto}
augment:
  scales: [0.8, 0.88, 0.96, 1.0]
loss:
  quality: 1
train:
  epochs: 26
  batch_size: 8
  accumulate: auto
  precision: fast
  optimizer: adamw
  pretrained_lr_factor: auto
  clip_norm: 10
test:
  min_score: 0.01
  voting_iou: 0.6
