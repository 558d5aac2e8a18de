#include "detection/heads/keypoint_peaks.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/upsample_bicubic2d.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include "tests/support/support.h"

namespace frcnn {
namespace {

TEST(KeypointPeaks, AreTheHighestPixelsOfABicubicResize) {
  constexpr int kBoxes = 60, kPoints = 17;
  const at::Generator random = at::detail::createCPUGenerator(1);
  const at::Tensor maps =
      at::upsample_bilinear2d(at::randn({kBoxes, kPoints, 28, 28}, random, at::kDouble), {56, 56}, false);
  // From half a pixel to 1,000.
  const at::Tensor sizes = at::rand({kBoxes, 2}, random, at::kDouble).sqrt().mul(std::log(2000)).exp().div(2);
  const at::Tensor boxes = sizes.repeat({1, 2});
  boxes.narrow(1, 0, 2).zero_();
  Network network;
  const KeypointHead head(network, {});
  const at::Tensor found = highest_pixels(PixelSearch(head, {}), maps.flatten(2), boxes);
  // Noise has many peaks of nearly one height, which is the hardest case for the search.
  const at::Tensor searched = search_highest_pixels(PixelSearch(head, {}), maps.flatten(2), boxes);
  EXPECT_GE(searched.isclose(found).all(2).sum().item<int>(), kBoxes * kPoints - 2);

  for (int box = 0; box < kBoxes; ++box) {
    const at::Tensor lengths = sizes[box].clamp_min(1), pixels = lengths.ceil();
    const auto width = pixels[0].item<int64_t>(), height = pixels[1].item<int64_t>();
    const auto [highest, place] =
        at::upsample_bicubic2d(maps.narrow(0, box, 1), {height, width}, false)[0].flatten(1).max(1);
    const at::Tensor in_pixels = found[box].narrow(1, 0, 2).mul(sizes[box]).mul(pixels).div(lengths).sub(0.5);
    EXPECT_LT(in_pixels.select(1, 0).sub(place.remainder(width)).abs().max().item<double>(), 1e-3)
        << width << " x " << height;
    EXPECT_LT(in_pixels.select(1, 1).sub(place.div(width, "floor")).abs().max().item<double>(), 1e-3)
        << width << " x " << height;
    EXPECT_TRUE(found[box].select(1, 2).allclose(highest.sub(maps[box].flatten(1).logsumexp(1)).exp()));
  }
}

}  // namespace
}  // namespace frcnn
