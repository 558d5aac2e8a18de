#pragma once

#include <span>

#include "data/dataset/detection.h"
#include "detection/network/network.h"

// Faster R-CNN (Ren et al., 2015): a backbone, an RPN, and ROI heads. The header is free of torch.

namespace frcnn {

struct ForwardPass;

// A part of the detector that works on ROIs. Its constructor adds its layers to the network.
class RoiHead {
 public:
  virtual ~RoiHead() = default;

  virtual const char* name() const = 0;  // that of its file, here and in deploy/onnx/

  // Of the form HEAD_WHAT_loss, as the logs show them.
  virtual std::vector<std::string> loss_names() const = 0;

  // In training, adds its losses to the pass in that order. In inference, adds its outputs. Every tensor must
  // have a fixed shape and the host must never wait, so that the pass can be captured in a CUDA graph.
  virtual void forward(ForwardPass& pass) const = 0;

  // The floats that its outputs have for each detection, and what they mean, in canvas pixels.
  virtual int output_width() const = 0;
  virtual void decode(std::span<const float> outputs, Detection& detection, Shape& shape) const = 0;
};

// Returns null if the options do not ask for that head.
using MakeRoiHead = std::shared_ptr<const RoiHead> (*)(Network& network, const ModelOptions& options,
                                                       int class_count);

// Every kind of head, in the order in which they run. See table.cpp.
std::vector<MakeRoiHead> roi_head_table();

Network describe_network(const ModelOptions& options, int class_count);

std::vector<std::string> loss_names(const Network& network);

}  // namespace frcnn
