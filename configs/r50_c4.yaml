# The detector of the ResNet paper: one map of stride 16, and the backbone's last stage as the box head.
base: r50_fpn
model:
  neck: c4
  fpn_channels: 1024
  pooling: {size: 14}
train:
  proposals: {top_per_level: 4096, count: 2000}
test:
  proposals: {top_per_level: 3840}
