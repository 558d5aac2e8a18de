#include "detection/deploy/onnx/input.h"

#include "common/error.h"
#include "data/images/tiles.h"

namespace frcnn {
namespace {

// ONNX has no assertion, but a Reshape fails where it would lose values. Runtimes name the node that failed.
OnnxValue require_one_tile(const OnnxValue& pixels, const OnnxValue& size, int tile) {
  OnnxValue same = pixels.op("Reshape", {concat({minimum(size, tile), size.graph->ints({3})}, 0)});
  same.graph->name_last_node(fmt::format("the_image_must_fit_a_tile_of_{}_pixels", tile));
  return same;
}

OnnxValue resize(const OnnxValue& images, const OnnxOperand& shape) {
  return images.op("Resize", {OnnxValue(), OnnxValue(), shape},
                   {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}});
}

OnnxValue normalize_and_pad(const OnnxValue& images, const InputOptions& options, const OnnxOperand& pads) {
  std::vector<float> gains;
  std::vector<float> offsets;
  for (int channel = 0; channel < 3; ++channel) {
    gains.push_back(static_cast<float>(1 / (255 * options.std.at(channel))));
    offsets.push_back(static_cast<float>(-options.mean.at(channel) / options.std.at(channel)));
  }
  const auto per_channel = [&](const std::vector<float>& values) {
    return images.graph->floats(values, {1, 3, 1, 1});
  };
  return (images * per_channel(gains) + per_channel(offsets)).op("Pad", {pads}, {{"mode", "constant"}});
}

}  // namespace

OnnxInput add_dynamic_input(OnnxGraph& graph, const InputOptions& options) {
  const OnnxValue image = graph.input("image", DType::kU8, {"height", "width", 3});
  OnnxInput input;
  input.original_size = image.op("Shape").slice(0, 0, 2);
  input.resized_size = resized_size_of(input.original_size, options);
  input.canvas_size = divide_up(input.resized_size, kCanvasMultiple) * kCanvasMultiple;

  OnnxValue pixels = image.cast(DType::kF32);  // TensorRT can do nothing with uint8 but cast it.
  if (options.tile > 0) pixels = require_one_tile(pixels, input.original_size, options.tile);
  const OnnxValue resized =
      resize(pixels.transpose({2, 0, 1}).unsqueeze(0), concat({graph.ints({1, 3}), input.resized_size}, 0));
  input.canvases = normalize_and_pad(
      resized, options, concat({graph.ints(Ints(6)), input.canvas_size - input.resized_size}, 0));
  return input;
}

OnnxInput add_fixed_input(OnnxGraph& graph, const InputOptions& options, ImageSize size, int batch) {
  if (tile_size(size, options) != size) {
    throw InputError(
        "--size {0}x{1} is larger than the model's tiles; give --size {2}x{2}, or add input.tile=0 to have "
        "images resized whole",
        size.height, size.width, options.tile);
  }
  const ImageSize resized = resized_size(size, options);
  const ImageSize canvas = canvas_size(resized);
  OnnxValue images = graph.input("image", DType::kF32, {batch, 3, size.height, size.width});
  if (resized != size) images = resize(images, Ints{batch, 3, resized.height, resized.width});
  const Ints pads{0, 0, 0, 0, 0, 0, canvas.height - resized.height, canvas.width - resized.width};
  return {.canvases = normalize_and_pad(images, options, pads),
          .original_size = graph.ints({size.height, size.width}),
          .resized_size = graph.ints({resized.height, resized.width}),
          .canvas_size = graph.ints({canvas.height, canvas.width}),
          .fixed_canvas = canvas};
}

}  // namespace frcnn
