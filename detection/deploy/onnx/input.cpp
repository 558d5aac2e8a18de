#include "detection/deploy/onnx/input.h"

#include "common/error.h"
#include "data/images/tiles.h"
#include "detection/deploy/onnx/resized_size.h"

namespace frcnn {
namespace {

// ONNX has no assertion, but a Reshape fails where it would lose values. Runtimes name the node that failed.
OnnxValue require_one_tile(OnnxGraph& graph, const OnnxValue& pixels, const OnnxValue& size, int tile) {
  const OnnxValue shape = graph.concat({graph.op("Min", {size, graph.ints({tile})}), graph.ints({3})}, 0);
  const OnnxValue same = graph.op("Reshape", {pixels, shape});
  graph.name_last_node(fmt::format("the_image_must_fit_a_tile_of_{}_pixels", tile));
  return same;
}

OnnxValue resize(OnnxGraph& graph, const OnnxValue& images, const OnnxValue& shape) {
  return graph.op("Resize", {images, "", "", shape},
                  {{"mode", "linear"}, {"coordinate_transformation_mode", "half_pixel"}});
}

OnnxValue normalize_and_pad(OnnxGraph& graph, const OnnxValue& images, const InputOptions& options,
                            const OnnxValue& pads) {
  std::vector<float> gains;
  std::vector<float> offsets;
  for (int channel = 0; channel < 3; ++channel) {
    gains.push_back(static_cast<float>(1 / (255 * options.std.at(channel))));
    offsets.push_back(static_cast<float>(-options.mean.at(channel) / options.std.at(channel)));
  }
  const OnnxValue scaled = graph.op("Mul", {images, graph.floats(gains, {1, 3, 1, 1})});
  const OnnxValue normalised = graph.op("Add", {scaled, graph.floats(offsets, {1, 3, 1, 1})});
  return graph.op("Pad", {normalised, pads}, {{"mode", "constant"}});
}

}  // namespace

OnnxInput add_dynamic_input(OnnxGraph& graph, const InputOptions& options) {
  const OnnxValue image = graph.input("image", DType::kU8, {"height", "width", 3});
  OnnxInput input;
  input.original_size = graph.slice(graph.op("Shape", {image}), 0, 0, 2);
  input.resized_size = resized_size_of(graph, input.original_size, options);
  input.canvas_size =
      graph.op("Mul", {divide_up(graph, input.resized_size, kCanvasMultiple), graph.ints({kCanvasMultiple})});

  // TensorRT can do nothing with uint8 but cast it.
  OnnxValue pixels = graph.cast(image, DType::kF32);
  if (options.tile > 0) pixels = require_one_tile(graph, pixels, input.original_size, options.tile);
  const OnnxValue planes = graph.unsqueeze(graph.transpose(pixels, {2, 0, 1}), 0);
  const OnnxValue resized = resize(graph, planes, graph.concat({graph.ints({1, 3}), input.resized_size}, 0));
  const OnnxValue margins = graph.op("Sub", {input.canvas_size, input.resized_size});
  input.canvases =
      normalize_and_pad(graph, resized, options, graph.concat({graph.ints({0, 0, 0, 0, 0, 0}), margins}, 0));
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
  if (resized != size) images = resize(graph, images, graph.ints({batch, 3, resized.height, resized.width}));
  const OnnxValue pads =
      graph.ints({0, 0, 0, 0, 0, 0, canvas.height - resized.height, canvas.width - resized.width});
  return {.canvases = normalize_and_pad(graph, images, options, pads),
          .original_size = graph.ints({size.height, size.width}),
          .resized_size = graph.ints({resized.height, resized.width}),
          .canvas_size = graph.ints({canvas.height, canvas.width}),
          .fixed_canvas = canvas};
}

OnnxValue divide_up(OnnxGraph& graph, const OnnxValue& value, int divisor) {
  return graph.op("Div", {graph.op("Add", {value, graph.ints({divisor - 1})}), graph.ints({divisor})});
}

OnnxValue as_corners(OnnxGraph& graph, const OnnxValue& size) {
  return graph.cast(graph.gather(size, graph.ints({1, 0, 1, 0})), DType::kF32);
}

}  // namespace frcnn
