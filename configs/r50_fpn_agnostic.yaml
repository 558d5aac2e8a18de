# r50_fpn with one box for each ROI, whatever its class. It suits many classes with few examples each.
base: r50_fpn
model:
  class_agnostic_boxes: true
