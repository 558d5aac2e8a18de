# r50_fpn with Fast R-CNN's max pooling in place of ROIAlign.
base: r50_fpn
model:
  pooling: {mode: max}
