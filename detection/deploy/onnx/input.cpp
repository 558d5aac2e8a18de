#include "detection/deploy/onnx/input.h"

namespace frcnn {
namespace {

// `resized_size`, in double as there: in float32 some sizes come out a pixel off.
OnnxValue resized_size_of(OnnxGraph& graph, const OnnxValue& original, const InputOptions& options) {
  const auto real = [&](const OnnxValue& value) { return graph.cast(value, DType::kF64); };
  const OnnxValue sides = real(original);
  const OnnxValue height = graph.slice(sides, 0, 0, 1);
  const OnnxValue width = graph.slice(sides, 0, 1, 2);
  const OnnxValue factor = graph.op(
      "Min", {graph.op("Div", {real(graph.ints({options.short_side})), graph.op("Min", {height, width})}),
              graph.op("Div", {real(graph.ints({options.max_side})), graph.op("Max", {height, width})})});
  OnnxValue scaled = graph.op("Mul", {sides, factor});
  if (options.rounding == SizeRounding::kNearest)
    scaled = graph.op("Add", {scaled, real(graph.scalar(0.5F))});
  return graph.op("Max", {graph.cast(scaled, DType::kI64), graph.ints({1})});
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
  const OnnxValue planes = graph.unsqueeze(graph.transpose(graph.cast(image, DType::kF32), {2, 0, 1}), 0);
  const OnnxValue resized = resize(graph, planes, graph.concat({graph.ints({1, 3}), input.resized_size}, 0));
  const OnnxValue margins = graph.op("Sub", {input.canvas_size, input.resized_size});
  input.canvases =
      normalize_and_pad(graph, resized, options, graph.concat({graph.ints({0, 0, 0, 0, 0, 0}), margins}, 0));
  return input;
}

OnnxInput add_fixed_input(OnnxGraph& graph, const InputOptions& options, ImageSize size, int batch) {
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
