#include "ops/prepare_images.h"

#include <algorithm>

#include "ops/op_call.h"

namespace frcnn {
namespace {

// Allocates them, and describes them in `output`.
at::Tensor new_canvases(const OpCall& call, int images, ImageSize size, const PixelStatistics& statistics,
                        at::ScalarType type, CanvasOutput& output) {
  output = {.type = call.element_type(type), .size = size};
  std::ranges::copy(statistics.mean, output.mean);
  std::ranges::copy(statistics.std, output.deviation);
  return call.output_for(output.data, {images, 3, size.height, size.width}, type, kChannelsLast);
}

}  // namespace

at::Tensor normalize_canvases(const at::Tensor& canvases, const at::Tensor& image_sizes,
                              const PixelStatistics& statistics, at::ScalarType type) {
  OpCall call("normalize_canvases", canvases.device());
  NormalizeJob job{};
  job.pixels = call.input<uint8_t>("canvases", canvases, at::kByte, {kAnySize, kAnySize, kAnySize, 3});
  job.images = int_size(canvases, 0);
  job.image_sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {job.images, 2});
  const ImageSize size{int_size(canvases, 1), int_size(canvases, 2)};
  at::Tensor result = new_canvases(call, job.images, size, statistics, type, job.output);
  call.run(&Kernels::normalize, job);
  return result;
}

at::Tensor resize_and_normalize(const at::Tensor& image, ImageSize resized, ImageSize canvas,
                                const PixelStatistics& statistics, at::ScalarType type) {
  OpCall call("resize_and_normalize", image.device());
  const auto* pixels = call.input<uint8_t>("image", image, at::kByte, {kAnySize, kAnySize, 3});
  TORCH_CHECK(image.numel() > 0, "resize_and_normalize: the image has no pixels");
  call.check_range("the resized height", resized.height, 1, canvas.height);
  call.check_range("the resized width", resized.width, 1, canvas.width);
  ResizeJob job{pixels, {int_size(image, 0), int_size(image, 1)}, resized};
  at::Tensor result = new_canvases(call, 1, canvas, statistics, type, job.output);
  call.run(&Kernels::resize, job);
  return result;
}

}  // namespace frcnn
