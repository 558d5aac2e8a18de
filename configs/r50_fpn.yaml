# The standard detector: a pretrained ResNet-50 with FPN at 800 x 1333, for a GPU.
model:
  backbone: resnet50
  weights: timm/resnet50.a1_in1k
augment:
  scales: [0.8, 0.88, 0.96, 1.0]
train:
  epochs: 26
  batch_size: 8
  accumulate: auto
  precision: fast
  optimizer: adamw
  clip_norm: 10
