#pragma once

#include "data/dataset/options.h"
#include "detection/deploy/onnx/graph.h"

namespace frcnn {

// `resized_size` of `original`; both are int64 [2]. It takes only integers, since runtimes narrow double to
// float, and only such as fit 32 bits, since they narrow int64 too.
OnnxValue resized_size_of(OnnxGraph& graph, const OnnxValue& original, const InputOptions& options);

}  // namespace frcnn
