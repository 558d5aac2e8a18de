#include "ops/prepare_images.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

at::Tensor new_canvases(const OpCall& call, int images, ImageSize size, at::ScalarType type) {
  return call.output({images, 3, size.height, size.width}, type, at::MemoryFormat::ChannelsLast);
}

CanvasOutput describe(const OpCall& call, const at::Tensor& canvases, const PixelStatistics& statistics) {
  return {.type = call.element_type(canvases.scalar_type()),
          .data = canvases.data_ptr(),
          .size = {static_cast<int>(canvases.size(2)), static_cast<int>(canvases.size(3))},
          .mean = {statistics.mean[0], statistics.mean[1], statistics.mean[2]},
          .spread = {statistics.std[0], statistics.std[1], statistics.std[2]}};
}

}  // namespace

at::Tensor normalize_canvases(const at::Tensor& canvases, const at::Tensor& image_sizes,
                              const PixelStatistics& statistics, at::ScalarType type) {
  OpCall call("normalize_canvases", canvases.device());
  const auto* pixels =
      call.input<uint8_t>("canvases", canvases, at::kByte, {kAnySize, kAnySize, kAnySize, 3});
  const auto images = static_cast<int>(canvases.size(0));
  const auto* sizes = call.input<ImageSize>("image_sizes", image_sizes, at::kInt, {images, 2});
  const ImageSize size{static_cast<int>(canvases.size(1)), static_cast<int>(canvases.size(2))};
  at::Tensor result = new_canvases(call, images, size, type);
  call.run(&Kernels::normalize, {images, pixels, sizes, describe(call, result, statistics)});
  return result;
}

at::Tensor resize_and_normalize(const at::Tensor& image, ImageSize resized, ImageSize canvas,
                                const PixelStatistics& statistics, at::ScalarType type) {
  OpCall call("resize_and_normalize", image.device());
  const auto* pixels = call.input<uint8_t>("image", image, at::kByte, {kAnySize, kAnySize, 3});
  TORCH_CHECK(image.numel() > 0, "resize_and_normalize: the image has no pixels");
  call.check_range("the resized height", resized.height, 1, canvas.height);
  call.check_range("the resized width", resized.width, 1, canvas.width);
  const ImageSize source{static_cast<int>(image.size(0)), static_cast<int>(image.size(1))};
  at::Tensor result = new_canvases(call, 1, canvas, type);
  call.run(&Kernels::resize, {pixels, source, resized, describe(call, result, statistics)});
  return result;
}

}  // namespace frcnn
