# The standard "1x" schedule: about 12 epochs of COCO train2017, with short sides from 640 to 800.
model:
  backbone: resnet50
  weights: timm/resnet50.tv_in1k
augment:
  scales: [0.8, 0.84, 0.88, 0.92, 0.96, 1.0]
train:
  steps: 90000
  batch_size: 16
  accumulate: auto
  precision: fast
  optimizer: sgd
  warmup_steps: 1000
  decay: step
  decay_at: [0.66667, 0.88889]  # steps 60,000 and 80,000
