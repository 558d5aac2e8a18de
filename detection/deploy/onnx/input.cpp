#include "detection/deploy/onnx/input.h"

#include "common/error.h"
#include "data/images/antialias.h"
#include "data/images/tiles.h"

namespace frcnn {
namespace {

// ONNX has no assertion, but a Reshape fails where it would lose values. Runtimes name the node that failed.
OnnxValue require_one_tile(const OnnxValue& pixels, const OnnxValue& size, int tile) {
  OnnxValue same = pixels.op("Reshape", {concat({minimum(size, tile), size.graph->ints({3})}, 0)});
  same.graph->name_last_node(fmt::format("the_image_must_fit_a_tile_of_{}_pixels", tile));
  return same;
}

OnnxValue count_to(const OnnxValue& count) {
  OnnxGraph& graph = *count.graph;
  return graph.ints({0}).squeeze(0).op("Range", {count.squeeze(0), graph.ints({1}).squeeze(0)});
}

// One pass of `resize_antialiased`, on whole levels. `source` and `resized` are the lengths of `axis`.
OnnxValue antialias(const OnnxValue& levels, int axis, const OnnxValue& source, const OnnxValue& resized) {
  // Its sums need 30 bits, so each weight is split into two parts whose sums are exact in float32.
  constexpr float kPart = 1 << (kAntialiasBits / 2);
  const OnnxValue centres = (count_to(resized).unsqueeze(1) * 2 + 1) * source;
  const OnnxValue reach = maximum(source, resized) * 2;
  const OnnxValue taps =
      maximum(centres - reach + resized, 0) / (resized * 2) + count_to(reach / resized + 1);
  const OnnxValue heights = relu((reach - ((taps * 2 + 1) * resized - centres).op("Abs")).cast(DType::kF32)) *
                            taps.op("Less", {source}).cast(DType::kF32);
  OnnxValue weights = heights / heights.sum(1, /*keeps_axis=*/true) * kPart;
  if (axis == 2) weights = weights.unsqueeze(2);
  const OnnxValue upper = weights.op("Floor"), lower = ((weights - upper) * kPart + 0.5F).op("Floor");
  const OnnxValue read = levels.gather(minimum(taps, source - 1), axis);
  const auto sum = [&](const OnnxValue& part) { return (read * (part / kPart)).sum(axis + 1); };
  return (sum(upper) + sum(lower).op("Floor") / kPart + 0.5F).op("Floor");
}

// `from` and `to` are int64 heights and widths.
OnnxValue resize(const OnnxValue& images, int batch, const OnnxValue& from, const OnnxValue& to,
                 Resampling resampling) {
  if (resampling == Resampling::kAntialiased) {
    const OnnxValue narrow =
        antialias((images + 0.5F).op("Floor"), 3, from.slice(0, 1, 2), to.slice(0, 1, 2));
    return antialias(narrow, 2, from.slice(0, 0, 1), to.slice(0, 0, 1));
  }
  return images.op("Resize", {OnnxValue(), OnnxValue(), concat({images.graph->ints({batch, 3}), to}, 0)},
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
  const OnnxValue resized = resize(pixels.transpose({2, 0, 1}).unsqueeze(0), 1, input.original_size,
                                   input.resized_size, options.resampling);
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
  const OnnxValue from = graph.ints({size.height, size.width}),
                  to = graph.ints({resized.height, resized.width});
  if (resized != size) images = resize(images, batch, from, to, options.resampling);
  const Ints pads{0, 0, 0, 0, 0, 0, canvas.height - resized.height, canvas.width - resized.width};
  return {.canvases = normalize_and_pad(images, options, pads),
          .original_size = from,
          .resized_size = to,
          .canvas_size = graph.ints({canvas.height, canvas.width}),
          .fixed_canvas = canvas};
}

}  // namespace frcnn
