"""roi_align.py LIBFRCNN_OPS.so: frcnn's ROIAlign in a PyTorch program."""

import sys

import torch

torch.ops.load_library(sys.argv[1])

features = torch.ones(1, 8, 50, 50, requires_grad=True)
rois = torch.tensor([[0.0, 16, 16, 128, 96]])  # image, x1, y1, x2, y2
# After the tensors: spatial scale, output height and width, sampling ratio, aligned.
pooled = torch.ops.frcnn.roi_align(features, rois, 0.25, 7, 7, 2, True)
pooled.sum().backward()
print(list(pooled.shape), round(float(features.grad.sum())))
