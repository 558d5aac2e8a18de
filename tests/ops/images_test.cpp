#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include "ops/prepare_images.h"
#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

constexpr PixelStatistics kStatistics{{0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}};

// [H, W, 3] uint8 to [1, 3, H, W] double.
at::Tensor slow_normalize(const at::Tensor& image) {
  const auto per_channel = [](const auto& three) {
    return tensor_of({three.begin(), three.end()}, {3}, at::kDouble);
  };
  const at::Tensor values = image.to(at::kDouble).div(255);
  return values.sub(per_channel(kStatistics.mean))
      .div(per_channel(kStatistics.std))
      .permute({2, 0, 1})
      .unsqueeze(0);
}

Values on_canvas(const at::Tensor& image, ImageSize canvas) {
  return values_of(
      at::constant_pad_nd(image, {0, canvas.width - image.size(3), 0, canvas.height - image.size(2)}));
}

using Images = OpTest;
FRCNN_ON_EVERY_BACKEND(Images);

TEST_P(Images, CanvasesAreNormalisedAndZeroOutsideEachImage) {
  const at::Tensor canvases = uniform({2, 19, 70, 3}, 0, 256).to(at::kByte);
  for (const at::ScalarType type : floating_types()) {
    const at::Tensor got = run({canvases, ints({19, 70, 11, 37}, {2, 2})}, [&](const Tensors& in) {
      return Tensors{normalize_canvases(in[0], in[1], kStatistics, type)};
    })[0];
    EXPECT_TRUE(got.is_contiguous(at::MemoryFormat::ChannelsLast));
    EXPECT_TRUE(near(got[0], values_of(slow_normalize(canvases[0])), tolerance_of(type)));
    const at::Tensor second = canvases[1].narrow(0, 0, 11).narrow(1, 0, 37);
    EXPECT_TRUE(near(got[1], on_canvas(slow_normalize(second), {19, 70}), tolerance_of(type)));
  }
}

TEST_P(Images, ResizingIsLibTorchsBilinearInterpolation) {
  constexpr ImageSize kCanvas{40, 96};
  for (const ImageSize source : {ImageSize{23, 31}, {1, 1}}) {
    const at::Tensor image = uniform({source.height, source.width, 3}, 0, 256).to(at::kByte);
    for (const ImageSize size : {ImageSize{40, 77}, {9, 14}, {23, 31}}) {
      const at::Tensor wanted =
          at::upsample_bilinear2d(slow_normalize(image), {size.height, size.width}, false);
      for (const at::ScalarType type : floating_types()) {
        const Tensors got = run({image}, [&](const Tensors& in) {
          return Tensors{resize_and_normalize(in[0], size, kCanvas, kStatistics, type)};
        });
        EXPECT_TRUE(near(got[0], on_canvas(wanted, kCanvas), tolerance_of(type)));
      }
    }
  }
}

}  // namespace
}  // namespace frcnn
