#pragma once

#include <optional>

#include "data/images/geometry.h"
#include "detection/deploy/onnx/graph.h"

namespace frcnn {

// The graph's input as the network sees it. Sizes are int64 [2]: height, width.
struct OnnxInput {
  OnnxValue canvases;  // [N, 3, H, W] float32: resized, normalised and padded
  OnnxValue original_size;
  OnnxValue resized_size;
  OnnxValue canvas_size;
  std::optional<ImageSize> fixed_canvas;  // If it is set, only the results of NMS may vary in shape.
};

// Declares `image` as uint8 [H, W, 3] of any size, or with input.tile of up to a tile: on a larger image the
// graph fails.
OnnxInput add_dynamic_input(OnnxGraph& graph, const InputOptions& options);

// Declares `image` as float32 [batch, 3, size.height, size.width], from 0 to 255.
OnnxInput add_fixed_input(OnnxGraph& graph, const InputOptions& options, ImageSize size, int batch);

// `resized_size` of `original`; both are int64 [2]. It takes only integers, since runtimes narrow double to
// float, and only such as fit 32 bits, since they narrow int64 too.
OnnxValue resized_size_of(const OnnxValue& original, const InputOptions& options);

// int64 `value` over `divisor`, rounded up.
inline OnnxValue divide_up(const OnnxValue& value, int divisor) { return (value + (divisor - 1)) / divisor; }

// A size as float32 [4]: width, height, width, height.
inline OnnxValue as_corners(const OnnxValue& size) { return size.gather(Ints{1, 0, 1, 0}).cast(DType::kF32); }

}  // namespace frcnn
