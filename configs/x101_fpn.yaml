# r50_fpn on a ResNeXt-101.
base: r50_fpn
model:
  backbone: resnext101_32x8d
  weights: timm/resnext101_32x8d.tv2_in1k
