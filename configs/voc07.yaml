# Pascal VOC 2007 as papers use it: trainval for training at 600 x 1000, and the test split as the only other.
# --data is the folder VOC2007. Report last.safetensors, since the best one is chosen on the test split.
model:
  backbone: resnet50
  weights: timm/resnet50.tv_in1k
input:
  short_side: 600
  max_side: 1000
data:
  train: ImageSets/Main/trainval.txt
  val: ImageSets/Main/test.txt
  voc_one_based: true
train:
  epochs: 12
  batch_size: 16
  accumulate: auto
  precision: fast
  optimizer: sgd
  decay: step
  decay_at: [0.75]
