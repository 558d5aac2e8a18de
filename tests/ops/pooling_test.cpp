#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include "ops/pool_pyramid.h"
#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

constexpr int kImages = 2;

struct Scene {
  Tensors maps;  // strides 8 to 64; the last is not pooled
  at::Tensor boxes;
  at::Tensor counts;
  at::Tensor places;
  RoiAlignOptions options;
  int patch_size = 3;
};

Scene make_scene(at::ScalarType type, int channels, int rois, const RoiAlignOptions& options) {
  Scene scene{.options = options};
  for (const auto& [height, width] : {std::pair{21, 27}, {11, 14}, {6, 7}, {3, 4}}) {
    scene.maps.push_back(noise({kImages, channels, height, width}, type));
  }
  const at::Tensor awkward = tensor_of(
      {40,  40,  40,  40,  90,  90,  20,  30,  50.1, 50.1, 50.2, 50.3, -2000, -1500, 2500, 3000, -90, -90,
       -40, -30, 400, 300, 450, 390, -21, -13, 33,   47,   0,    70,   215,   75,    170,  130,  251, 201},
      {1, -1, 4});
  scene.boxes = at::cat({awkward.expand({kImages, -1, 4}), random_boxes(kImages, rois, 150, 600)}, 1);
  scene.counts = ints({static_cast<double>(scene.boxes.size(1)), 12});
  scene.places = ints({0, 0, 0, 0, 0, 20, 26, 1, 0,  8, 7, 2, 0, 8, 7, 0, 3, 1, 3, 0,
                       1, 7, 8, 0, 2, 5,  0,  1, -1, 0, 0, 0, 3, 2, 0, 0, 0, 7, 8, 1},
                      {kImages, -1, 4});
  return scene;
}

// Gives the ROIs, the patches and each map's gradient. The inputs end with the gradients of the first two.
Op both_passes(const Scene& scene) {
  return [&scene](const Tensors& in) {
    const Pyramid pyramid{{in.begin(), in.begin() + 4}, 3, 3};
    for (const at::Tensor& map : pyramid.maps) map.requires_grad_();
    const PooledPyramid pooled =
        pool_rois_and_patches(pyramid, in[4], in[5], scene.options, in[6], scene.patch_size);
    pooled.rois.mul(in[7]).sum().add(pooled.patches.mul(in[8]).sum()).backward();
    Tensors results{pooled.rois, pooled.patches};
    for (const at::Tensor& map : pyramid.maps) results.push_back(map.grad());
    return results;
  };
}

Tensors inputs_of(const Scene& scene) {
  const at::Tensor& map = scene.maps[0];
  const auto gradient = [&](const at::Tensor& rows, int size) {
    return noise({kImages * rows.size(1), map.size(1), size, size}, map.scalar_type());
  };
  Tensors inputs = scene.maps;
  inputs.insert(inputs.end(),
                {scene.boxes, scene.counts, scene.places, gradient(scene.boxes, scene.options.size),
                 gradient(scene.places, scene.patch_size)});
  return inputs;
}

// Both passes as the Mask R-CNN paper describes them: sample by sample, in double, in NCHW.
class Reference {
 public:
  Reference(const Scene& scene, const Tensors& inputs) : scene_(scene), channels_(scene.maps[0].size(1)) {
    for (int i = 0; i < 2; ++i) {
      upstream_.push_back(values_of(inputs[7 + i]));
      results.emplace_back(inputs[7 + i].numel());
    }
    for (const at::Tensor& map : scene.maps) {
      maps_.push_back(values_of(map));
      results.emplace_back(map.numel());
    }
    for (int image = 0; image < kImages; ++image) {
      for (int roi = 0; roi < scene.counts[image].item<int>(); ++roi) add_roi(image, roi);
      for (int patch = 0; patch < scene.places.size(1); ++patch) add_patch(image, patch);
    }
  }

  std::vector<Values> results;

 private:
  // Cell `cell` of row `row` of output `output`, which has `cells` cells in each channel, reads one map.
  struct Link {
    int output;
    int64_t row;
    int cell;
    int cells;
    int image;
    int map;
  };

  void connect(const Link& link, int64_t y, int64_t x, double weight) {
    const int64_t height = scene_.maps[link.map].size(2);
    const int64_t width = scene_.maps[link.map].size(3);
    if (y < 0 || y >= height || x < 0 || x >= width) return;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      const int64_t from = ((link.image * channels_ + channel) * height + y) * width + x;
      const int64_t to = (link.row * channels_ + channel) * link.cells + link.cell;
      results[link.output][to] += weight * maps_[link.map][from];
      results[2 + link.map][from] += weight * upstream_[link.output][to];
    }
  }

  void add_sample(const Link& link, double y, double x, double weight) {
    const auto height = static_cast<double>(scene_.maps[link.map].size(2));
    const auto width = static_cast<double>(scene_.maps[link.map].size(3));
    if (y < -1 || y > height || x < -1 || x > width) return;
    y = std::clamp(y, 0.0, height - 1);
    x = std::clamp(x, 0.0, width - 1);
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        connect(link, std::lround(row), std::lround(column),
                weight * (1 - std::abs(y - row)) * (1 - std::abs(x - column)));
      }
    }
  }

  // A pixel belongs to a bin if any part of it does.
  void add_maxima(const Link& link, const Values& box) {
    const int size = scene_.options.size;
    const auto covers = [&](int64_t pixel, int bin, double first, double last) {
      const double length = std::max(last - first + 1, 1.0) / size;
      const double place = static_cast<double>(pixel) - first;
      return place + 1 > bin * length && place < (bin + 1) * length;
    };
    const int64_t width = scene_.maps[link.map].size(3);
    const int64_t pixels = scene_.maps[link.map].size(2) * width;
    for (int64_t channel = 0; channel < channels_; ++channel) {
      int64_t best = -1;
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        if (!covers(pixel / width, link.cell / size, box[1], box[3]) ||
            !covers(pixel % width, link.cell % size, box[0], box[2]))
          continue;
        const int64_t from = (link.image * channels_ + channel) * pixels + pixel;
        if (best < 0 || maps_[link.map][from] > maps_[link.map][best]) best = from;
      }
      if (best < 0) continue;
      const int64_t to = (link.row * channels_ + channel) * link.cells + link.cell;
      results[0][to] = maps_[link.map][best];
      results[2 + link.map][best] += upstream_[0][to];
    }
  }

  void add_roi(int image, int roi) {
    const auto [size, ratio, aligned, mode, margin] = scene_.options;
    Values box = values_of(scene_.boxes[image][roi]);
    const double area = (box[2] - box[0]) * (box[3] - box[1]);
    const int map = (area >= 224 * 224 ? 1 : 0) + (area >= 448 * 448 ? 1 : 0);
    if (mode == PoolMode::kMax) {
      for (double& value : box) value = std::round(value / (8 << map));
      for (int cell = 0; cell < size * size; ++cell) {
        add_maxima({0, image * scene_.boxes.size(1) + roi, cell, size * size, image, map}, box);
      }
      return;
    }
    for (double& value : box) value = value / (8 << map) - (aligned ? 0.5 : 0);
    const double least = aligned ? -HUGE_VAL : 1;
    const double bin_width = std::max(box[2] - box[0], least) / size;
    const double bin_height = std::max(box[3] - box[1], least) / size;
    const int across = ratio > 0 ? ratio : static_cast<int>(std::ceil(bin_width));
    const int down = ratio > 0 ? ratio : static_cast<int>(std::ceil(bin_height));
    for (int y = 0; y < size * down; ++y) {
      for (int x = 0; x < size * across; ++x) {
        add_sample(
            {0, image * scene_.boxes.size(1) + roi, y / down * size + x / across, size * size, image, map},
            box[1] + (y + 0.5) * bin_height / down, box[0] + (x + 0.5) * bin_width / across,
            1.0 / (down * across));
      }
    }
  }

  void add_patch(int image, int patch) {
    const Values place = values_of(scene_.places[image][patch]);
    const int size = scene_.patch_size;
    for (int cell = 0; cell < size * size && place[0] >= 0; ++cell) {
      connect(
          {1, image * scene_.places.size(1) + patch, cell, size * size, image, static_cast<int>(place[0])},
          std::lround(place[1]) + cell / size - size / 2, std::lround(place[2]) + cell % size - size / 2, 1);
    }
  }

  const Scene& scene_;
  int64_t channels_;
  std::vector<Values> maps_;
  std::vector<Values> upstream_;
};

class Pooling : public OpTest {
 protected:
  void expect_reference(const Scene& scene) const {
    const Tensors inputs = inputs_of(scene);
    const Tensors got = run(inputs, both_passes(scene));
    const Reference reference(scene, inputs);
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_TRUE(near(got[i], reference.results[i], tolerance_of(scene.maps[0].scalar_type())))
          << "result " << i;
    }
  }
};
FRCNN_ON_EVERY_BACKEND(Pooling);

// The first stage's boxes are those of the scene, and the second one's the same backwards.
TEST_P(Pooling, ALaterStageAddsItsGradientToTheFirstOnes) {
  for (const at::ScalarType type : floating_types()) {
    const Scene first =
        make_scene(type, 8, 5, {.size = 3, .mode = type == at::kHalf ? PoolMode::kMax : PoolMode::kAlign});
    Scene second = first;
    second.boxes = first.boxes.flip(1);
    const Tensors inputs = inputs_of(first);
    const Tensors got = run(inputs, [&](const Tensors& in) {
      const Pyramid pyramid{{in.begin(), in.begin() + 4}, 3, 3};
      for (const at::Tensor& map : pyramid.maps) map.requires_grad_();
      const PooledPyramid pooled = pool_rois_and_patches(pyramid, in[4], in[5], first.options, in[6], 3);
      const at::Tensor later = pool_rois_again(pooled, in[4].flip(1), in[5], first.options).rois;
      pooled.rois.add(later).mul(in[7]).sum().add(pooled.patches.mul(in[8]).sum()).backward();
      Tensors results{later};
      for (const at::Tensor& map : pyramid.maps) results.push_back(map.grad());
      return results;
    });
    Tensors without_patches = inputs;
    without_patches[8] = inputs[8].mul(0);
    const Reference of_first(first, inputs), of_second(second, without_patches);
    EXPECT_TRUE(near(got[0], of_second.results[0], tolerance_of(type)));
    for (int map = 0; map < 4; ++map) {
      // The later stage's part is rounded before the sum is.
      const at::Tensor part = tensor_of(of_second.results[2 + map], {-1}, at::kDouble);
      const at::Tensor sum = tensor_of(of_first.results[2 + map], {-1}, at::kDouble).add(part);
      const at::Tensor error = got[1 + map].to(at::kDouble).flatten().sub(sum).abs();
      EXPECT_TRUE(error.le(sum.abs().add(part.abs()).add(1).mul(tolerance_of(type))).all().item<bool>())
          << map;
    }
  }
}

TEST_P(Pooling, MatchesTheReferenceInEveryType) {
  for (const at::ScalarType type : floating_types()) {
    expect_reference(make_scene(type, 16, 20, {7, 2, false}));
    expect_reference(make_scene(type, 3, 20, {7, 0, true}));
  }
}

TEST_P(Pooling, MatchesTheReferenceInEveryMode) {
  for (const RoiAlignOptions& options : {RoiAlignOptions{7, 0, false},
                                         {7, 2, true},
                                         {1, 0, true},
                                         {2, 6, true},
                                         {14, 1, false},
                                         {17, 0, true}}) {
    SCOPED_TRACE(testing::Message() << "size " << options.size << ", ratio " << options.sampling_ratio);
    expect_reference(make_scene(at::kFloat, 8, 10, options));
  }
}

TEST_P(Pooling, AMarginWidensEachRoiBeforeItsMapIsChosen) {
  Scene scene = make_scene(at::kFloat, 8, 10, {.size = 3, .margin = 0.25F});
  scene.boxes = scene.boxes.round();  // so that the wider boxes are exact
  const Tensors inputs = inputs_of(scene);
  const Tensors got = run(inputs, both_passes(scene));
  scene.boxes = scene.boxes.lerp(scene.boxes.roll(2, 2), -0.25);
  const Reference reference(scene, inputs);
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_TRUE(near(got[i], reference.results[i], tolerance_of(at::kFloat))) << i;
}

// With a power of two of bins, their edges are exact in every type.
TEST_P(Pooling, TakesMaximaAsTheReferenceDoes) {
  for (const at::ScalarType type : floating_types()) {
    expect_reference(make_scene(type, 3, 10, {.size = 4, .mode = PoolMode::kMax}));
  }
  expect_reference(make_scene(at::kFloat, 264, 3, {.size = 2, .mode = PoolMode::kMax}));
}

TEST_P(Pooling, TakesAnyChannelCountAndLayout) {
  for (const int channels : {1, 83, 264}) {
    Scene scene = make_scene(at::kFloat, channels, 5, {3, 2, true});
    scene.maps[1] = scene.maps[1].contiguous(at::MemoryFormat::ChannelsLast);
    scene.patch_size = 5;
    expect_reference(scene);
  }
}

TEST_P(Pooling, AddsUpHundredsOfRoisAndPatches) {
  Scene scene = make_scene(at::kFloat, 8, 300, {2, 2, false});
  scene.places = scene.places.repeat({1, 60, 1});
  expect_reference(scene);
}

TEST_P(Pooling, GivesZeroGradientsWithoutRoisOrPatches) {
  Scene scene = make_scene(at::kFloat, 8, 5, {});
  scene.boxes = scene.boxes.narrow(1, 0, 0);
  scene.places = scene.places.narrow(1, 0, 0);
  scene.counts = ints({0, 0});
  expect_reference(scene);
}

TEST_P(Pooling, StaysFiniteOnDivergedBoxesAndStrayIndices) {
  for (const RoiAlignOptions& options :
       {RoiAlignOptions{7, 0, true}, {7, 2, false}, {3, 5, true}, {.size = 3, .mode = PoolMode::kMax}}) {
    Scene scene = make_scene(at::kFloat, 8, 100, options);
    scene.boxes = diverged(scene.boxes);
    scene.counts = ints({1e9, 80});
    scene.places =
        ints({9, 0, 0, 0, 0, 2147483647, 0, 0, 1, 2, -2147483648.0, 0, 0, 21, 27, 0}, {kImages, -1, 4});
    for (const at::Tensor& result : run(inputs_of(scene), both_passes(scene))) {
      EXPECT_TRUE(result.isfinite().all().item<bool>());
    }
  }
}

TEST_P(Pooling, OneMapGivesEachRoiItsOwnImage) {
  const at::Tensor maps = tensor_of({0, 1, 2, 3, 10, 11, 12, 13}, {2, 1, 2, 2});
  const at::Tensor rois = tensor_of({1, 0, 0, 4, 4, 0, 0, 0, 4, 4, 2, 0, 0, 4, 4}, {3, 5});
  const Tensors got = run({maps, rois}, [](const Tensors& in) {
    const at::Tensor pooled = roi_align(in[0].requires_grad_(), in[1], 0.5, {1, 2, 0, true});
    pooled.sum().backward();
    return Tensors{pooled, in[0].grad()};
  });
  EXPECT_TRUE(near(got[0], {11, 12, 1, 2, 0, 0}, 0));
  EXPECT_TRUE(near(got[1], Values(8, 0.5), 0));
}

}  // namespace
}  // namespace frcnn
