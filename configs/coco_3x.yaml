# The standard "3x" schedule: about 37 epochs of COCO train2017.
base: coco_1x
train:
  steps: 270000
  decay_at: [0.77778, 0.92593]  # steps 210,000 and 250,000
