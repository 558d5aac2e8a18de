#include "data/loader/loader.h"

#include <opencv2/core.hpp>

#include <algorithm>
#include <numeric>

#include "data/images/encode.h"
#include "data/images/geometry.h"
#include "data/loader/class_weights.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

// Black images, lying and upright by turns, each with one white box.
class LoaderTest : public testing::Test {
 protected:
  LoaderTest() {
    for (int index = 0; index < 12; ++index) {
      const ImageSize size = index % 2 == 0 ? ImageSize{64, 96} : ImageSize{96, 64};
      cv::Mat pixels = cv::Mat::zeros(size.height, size.width, CV_8UC3);
      const cv::Rect box(2 + index, 6, 20, 24);
      pixels(box).setTo(255);
      const std::string path = folder.path() / ("image" + std::to_string(index) + ".png");
      write_file(path, encode_png(pixels));
      split.images.push_back(
          {.path = path,
           .size = size,
           .objects = {{.x = 2.0 + index, .y = 6, .width = 20, .height = 24, .label = 1}}});
    }
  }

  // All that a step reads of the images from `first` on.
  static std::string contents(const HostBatch& batch, int first = 0) {
    std::string bytes;
    const BatchLayout& layout = batch.layout;
    const auto add = [&](auto values) {
      bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    };
    for (int image = first; image < layout.shape.images; ++image) {
      const auto add_all = [&](const auto&... fields) { (add(fields.row(batch.buffer, image)), ...); };
      add_all(layout.image_sizes, layout.keys, layout.truth_counts, layout.truth_boxes, layout.truth_labels,
              layout.truth_weights, layout.known_classes, layout.anchor_places, layout.anchor_labels,
              layout.anchor_targets, layout.anchor_weights);
      const ImageSize size = layout.image_sizes.row(batch.buffer, image)[0];
      for (int y = 0; y < size.height; ++y) {
        add(layout.pixels.row(batch.buffer, image)
                .subspan(3 * y * layout.shape.canvas.width, 3 * size.width));
      }
    }
    return bytes;
  }

  void load_an_epoch() {
    Loader loader(split, options, 0);
    for (int step = 0; step < 4; ++step) loader.next();
  }

  TempDir folder;
  Split split{.name = "train"};
  LoaderOptions options{.example = {.input = {.short_side = 64, .max_side = 96},
                                    .augment = {.scales = {0.5, 1, 2}, .vertical_flip = 0.5},
                                    .class_weights = {1, 3}},
                        .batch_size = 4};
};

TEST_F(LoaderTest, BatchesDependOnNeitherTheWorkersNorTheFirstStep) {
  options.example.augment = {
      .scales = {0.5, 1}, .zoom = {0.5, 2}, .crop = 0.5, .mosaic = 0.5, .color = {.contrast = 0.3}};
  Loader one(split, options, 0);
  options.workers = 4;
  options.prefetch = 5;
  Loader four(split, options, 0);
  Loader late(split, options, 9);
  std::set<std::string> distinct;
  for (int step = 0; step < 30; ++step) {
    const std::string expected = contents(one.next());
    distinct.insert(expected);
    ASSERT_TRUE(contents(four.next()) == expected) << step;
    ASSERT_TRUE(step < 9 || contents(late.next()) == expected) << step;
  }
  EXPECT_EQ(distinct.size(), 30U);
}

TEST_F(LoaderTest, TheLastStepsAreThoseOfALoaderWithoutStrongAugmentation) {
  Loader plain(split, options, 0);
  options.example.augment.zoom = {0.5, 2};
  options.example.augment.crop = 0.5;
  options.example.augment.mosaic = 1;
  options.example.augment.copy_paste = 1;
  options.first_plain_step = 5;
  Loader strong(split, options, 0);
  const auto first_boxes = [](Loader& loader) {
    const auto [layout, buffer] = loader.next();
    const Box box = layout.truth_boxes.row(buffer, 0)[0];
    return std::vector<float>{box.x1, box.y1, box.x2, box.y2,
                              static_cast<float>(layout.truth_counts.row(buffer, 0)[0])};
  };
  for (int step = 0; step < 10; ++step)
    EXPECT_EQ(first_boxes(strong) == first_boxes(plain), step >= 5) << step;
}

TEST_F(LoaderTest, AClassIsKnownWhereEveryImageOnTheCanvasCoversIt) {
  options.example.class_weights = {1, 1, 1, 1};
  const auto known_in_batches = [&] {
    Loader loader(split, options, 0);
    std::set<std::vector<uint8_t>> rows;
    for (int step = 0; step < 24; ++step) {
      const auto [layout, buffer] = loader.next();
      const std::span row = layout.known_classes.row(buffer, 0);
      rows.emplace(row.begin(), row.end());
    }
    return rows;
  };
  using Rows = std::set<std::vector<uint8_t>>;
  EXPECT_EQ(known_in_batches(), (Rows{{1, 1, 1, 1, 1}}));
  // Every image has a box of label 1.
  const std::array coverages{std::make_shared<const Coverage>(Coverage{.searched = {0, 2}}),
                             std::make_shared<const Coverage>(Coverage{{0, 3}, {1}})};
  for (size_t index = 0; index < split.images.size(); ++index)
    split.images[index].coverage = coverages.at(index / 2 % 2);
  EXPECT_EQ(known_in_batches(), (Rows{{1, 1, 1, 1, 0}, {1, 1, 0, 0, 1}}));
  options.example.augment.mosaic = 1;
  EXPECT_TRUE(known_in_batches().contains({1, 1, 0, 0, 0}));
}

TEST_F(LoaderTest, ARankGetsItsShareOfTheGlobalBatch) {
  Loader whole(split, options, 0);
  options.rank = 1;
  options.ranks = 2;
  Loader half(split, options, 0);
  for (int step = 0; step < 5; ++step) EXPECT_TRUE(contents(half.next()) == contents(whole.next(), 2));
}

TEST_F(LoaderTest, BoxesFollowThePixelsThroughScalingAndFlipping) {
  Loader loader(split, options, 0);
  std::set<std::pair<bool, bool>> corners;
  for (int step = 0; step < 12; ++step) {
    const auto [layout, buffer] = loader.next();
    const ImageSize size = layout.image_sizes.row(buffer, 0)[0];
    const cv::Mat rgb(size.height, size.width, CV_8UC3, layout.pixels.row(buffer, 0).data(),
                      3 * layout.shape.canvas.width);
    const Box box = layout.truth_boxes.row(buffer, 0)[0];
    const cv::Rect inside(cv::Point2f(box.x1 + 1, box.y1 + 1), cv::Point2f(box.x2 - 1, box.y2 - 1));
    EXPECT_EQ(cv::sum(rgb(inside))[0], 255 * inside.area());
    EXPECT_NEAR(cv::sum(rgb)[0] / 255, box.area(), 0.01 * box.area());
    EXPECT_EQ(layout.truth_labels.row(buffer, 0)[0], 2);
    EXPECT_EQ(layout.truth_weights.row(buffer, 0)[0], 3);
    EXPECT_EQ(layout.anchor_weights.row(buffer, 0)[0], 1.0F / (256 * 4));
    corners.emplace(box.x1 + box.x2 > size.width, box.y1 + box.y2 > size.height);
  }
  EXPECT_GE(corners.size(), 3U);
}

TEST_F(LoaderTest, BoxesPastTheEdgeAreClippedAndThoseOutsideDropped) {
  split.images.resize(1);
  split.images[0].objects = {{.x = 100, .y = 0, .width = 9, .height = 9},
                             {.x = 90, .y = 60, .width = 20, .height = 20},
                             {.x = 0, .y = 0, .width = 30, .height = 30, .crowd = true}};
  options.example.augment = {.horizontal_flip = 0};
  Loader loader(split, options, 0);
  const auto [layout, buffer] = loader.next();
  EXPECT_EQ(layout.truth_counts.row(buffer, 0)[0], 2);
  EXPECT_EQ(layout.truth_boxes.row(buffer, 0)[0].area(), 6 * 4);
  EXPECT_EQ(layout.truth_labels.row(buffer, 0)[1], -1);
}

TEST_F(LoaderTest, AWorkersErrorNamesTheFile) {
  folder.write("image5.png", "not an image");
  options.workers = 3;
  EXPECT_TRUE(refuses([&] { load_an_epoch(); }, {"image5.png", "data.max_unreadable_share"}));
}

TEST_F(LoaderTest, AStatedShareOfUnreadableImagesIsSkipped) {
  options.max_unreadable_share = 0.2;
  fs::remove(split.images[4].path);
  fs::remove(split.images[5].path);
  load_an_epoch();
  fs::remove(split.images[9].path);
  EXPECT_TRUE(refuses([&] { load_an_epoch(); }, {"3 of 12"}));
}

TEST_F(LoaderTest, AnEpochShowsEveryImageOnCanvasesThatFit) {
  const InputOptions& input = options.example.input;
  Sampler sampler(split, input, options.example.augment, 4, 7);
  ASSERT_EQ(sampler.steps_per_epoch(), 4);
  EXPECT_EQ(sampler.canvases().size(), 6U);
  for (int epoch = 0; epoch < 3; ++epoch) {
    std::set<int> seen;
    for (int step = 4 * epoch; step < 4 * epoch + 4; ++step) {
      const StepPlan plan = sampler.plan(step);
      for (const int index : plan.images) {
        seen.insert(index);
        EXPECT_EQ(canvas_size(resized_size(split.images[index].size, input, plan.scale)), plan.canvas);
      }
    }
    EXPECT_EQ(seen.size(), 12U);
  }
}

TEST(ClassWeights, HaveAMeanOfOneOverTheBoxes) {
  const std::vector<ClassInfo> classes = {{"common"}, {"rare"}, {"absent"}};
  const Split split{.images = {{.objects = {{}, {}, {}, {.label = 1}, {.label = 1, .crowd = true}}}}};
  const auto expect = [&](const ClassWeightOptions& options, const std::vector<float>& wanted) {
    const std::vector<float> weights = class_weights(split, classes, options);
    for (size_t label = 0; label < 3; ++label) EXPECT_FLOAT_EQ(weights.at(label), wanted[label]);
  };
  expect({}, {1, 1, 1});
  expect({.scheme = ClassWeighting::kInverseFrequency}, {2.0F / 3, 2, 1});
  // With beta 1/2 the effective numbers are 7/4 and 1.
  expect({.scheme = ClassWeighting::kEffectiveNumber, .beta = 0.5}, {16.0F / 19, 28.0F / 19, 1});
  expect({.by_name = {{"rare", 5}}}, {1, 5, 1});
  EXPECT_TRUE(
      refuses([&] { class_weights(split, classes, {.by_name = {{"rear", 5}}}); }, {"'rear'", "'rare'"}));
}

}  // namespace
}  // namespace frcnn
