#pragma once

#include "data/dataset.h"
#include "detection/config/config.h"
#include "detection/io/safetensors.h"

namespace frcnn {

// The tensors that `options.weights` provides for a detector of `classes`, as float32 under the names of
// `list_tensors`, and checked against it name by name and shape by shape. That is nothing for "none", the
// whole of the ResNet for an image classifier, and everything for a detector, less its class layers where its
// classes differ. The source is a safetensors or .pth file, or a Hugging Face id, which is downloaded once.
TensorMap load_pretrained(const ModelOptions& options, const std::vector<ClassInfo>& classes);

}  // namespace frcnn
