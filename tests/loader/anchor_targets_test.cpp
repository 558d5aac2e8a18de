#include "data/loader/anchor_targets.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/images/geometry.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

std::vector<Box> all_anchors(const AnchorGrid& grid) {
  std::vector<Box> anchors;
  for (const AnchorLevel& level : std::span(grid.levels, grid.level_count)) {
    for (int index = 0; index < level.count(); ++index) anchors.push_back(level.at(index));
  }
  return anchors;
}

float plain_iou(const Box& a, const Box& b) {
  const float width = std::fmin(a.x2, b.x2) - std::fmax(a.x1, b.x1);
  const float height = std::fmin(a.y2, b.y2) - std::fmax(a.y1, b.y1);
  if (width <= 0 || height <= 0) return 0;
  return width * height / ((a.x2 - a.x1) * (a.y2 - a.y1) + (b.x2 - b.x1) * (b.y2 - b.y1) - width * height);
}

// Every anchor against every box.
std::vector<AnchorLabel> brute_force(const std::vector<Box>& anchors, const std::vector<Box>& boxes) {
  std::vector<float> best_of_anchor(anchors.size());
  std::vector<bool> best_for_a_box(anchors.size());
  std::vector<float> overlaps(anchors.size());
  for (const Box& box : boxes) {
    for (size_t i = 0; i < anchors.size(); ++i) overlaps[i] = plain_iou(anchors[i], box);
    const float best = *std::ranges::max_element(overlaps);
    for (size_t i = 0; i < anchors.size(); ++i) {
      best_of_anchor[i] = std::fmax(best_of_anchor[i], overlaps[i]);
      if (overlaps[i] == best) best_for_a_box[i] = true;
    }
  }
  std::vector<AnchorLabel> labels(anchors.size(), AnchorLabel::kNegative);
  for (size_t i = 0; i < anchors.size(); ++i) {
    if (best_of_anchor[i] >= 0.3F) labels[i] = AnchorLabel::kIgnored;
    if (best_of_anchor[i] >= 0.7F || best_for_a_box[i]) labels[i] = AnchorLabel::kPositive;
  }
  return labels;
}

// From slivers to the whole canvas. Whole pixels make many ties.
std::vector<Box> random_boxes(int count, ImageSize canvas, bool whole_pixels, RandomStream& random) {
  std::vector<Box> boxes;
  const auto snap = [&](double value) {
    return static_cast<float>(whole_pixels ? std::floor(value) : value);
  };
  for (int i = 0; i < count; ++i) {
    const float width = snap(std::pow(canvas.width, random.uniform()));
    const float height = snap(std::pow(canvas.height, random.uniform()));
    const float x = snap(random.uniform(0, canvas.width - width));
    const float y = snap(random.uniform(0, canvas.height - height));
    boxes.push_back({x, y, x + width, y + height});
  }
  return boxes;
}

TEST(AnchorTargets, LabelsEqualThoseOfABruteForceMatcher) {
  for (int seed = 0; seed < 40; ++seed) {
    RandomStream random(seed);
    const ImageSize canvas =
        seed == 0 ? ImageSize{800, 1344} : ImageSize{32 * (1 + seed % 9), 32 * (1 + seed % 13)};
    const AnchorGrid grid = make_anchor_grid(canvas, {.rounded = seed % 2 == 0}, {});
    const std::vector<Box> boxes =
        random_boxes(seed == 1 ? 0 : 1 + (seed + 9) % 20, canvas, seed % 3 == 0, random);
    ASSERT_TRUE(label_anchors(grid, boxes, {}, {}) == brute_force(all_anchors(grid), boxes))
        << "seed " << seed;
  }
}

TEST(AnchorTargets, EachOfFiveThousandBoxesGetsItsAnchors) {
  const AnchorGrid grid = make_anchor_grid({96, 128}, {}, {});
  RandomStream random(1);
  const std::vector<Box> boxes = random_boxes(5000, {96, 128}, false, random);
  EXPECT_TRUE(label_anchors(grid, boxes, {}, {}) == brute_force(all_anchors(grid), boxes));
}

TEST(AnchorTargets, TorchvisionStridesComeFromTheCanvas) {
  const AnchorLevel rounded = make_anchor_grid({800, 1344}, {.rounded = true}, {}).levels[4];
  EXPECT_EQ(rounded.stride_y, 61);
  EXPECT_EQ(rounded.shapes[0].x2, 362);
  EXPECT_EQ(make_anchor_grid({800, 1344}, {}, {}).levels[4].stride_y, 64);
}

TEST(AnchorTargets, ATargetIsTheBoxSeenFromTheAnchor) {
  const AnchorGrid grid = make_anchor_grid({128, 128}, {.ratios = {1}}, {});
  const std::vector<Box> boxes = {{49, 48, 81, 82}};  // The anchor at (64, 64) is {48, 48, 80, 80}.
  RandomStream random(0);
  const auto samples = sample_anchors(grid, label_anchors(grid, boxes, {}, {}), boxes, {}, random);
  const auto found = std::ranges::find_if(samples, [](const AnchorSample& sample) {
    return sample.place.level == 0 && sample.place.x == 16 && sample.place.y == 16;
  });
  ASSERT_NE(found, samples.end());
  EXPECT_TRUE(found->positive);
  EXPECT_FLOAT_EQ(found->target.dx, 1.0F / 32);
  EXPECT_FLOAT_EQ(found->target.dy, 1.0F / 32);
  EXPECT_FLOAT_EQ(found->target.dw, 0);
  EXPECT_FLOAT_EQ(found->target.dh, std::log(34.0F / 32));
}

TEST(AnchorTargets, SamplesAreDistinctAndAtMostHalfPositive) {
  const AnchorGrid grid = make_anchor_grid({256, 256}, {}, {});
  RandomStream random(2);
  const std::vector<Box> boxes = random_boxes(60, {256, 256}, true, random);
  const auto samples = sample_anchors(grid, label_anchors(grid, boxes, {}, {}), boxes, {}, random);
  std::set<std::array<int, 4>> places;
  for (const auto& [place, positive, target] : samples)
    places.insert({place.level, place.y, place.x, place.shape});
  EXPECT_EQ(places.size(), 256U);
  EXPECT_EQ(std::ranges::count(samples, true, &AnchorSample::positive), 128);
}

TEST(AnchorTargets, ACrowdGivesNeitherPositivesNorNegatives) {
  const AnchorGrid grid = make_anchor_grid({128, 128}, {}, {});
  const std::vector<Box> crowd = {{0, 0, 128, 128}};
  const AnchorSamplerOptions take_all{.samples = 4096};
  RandomStream random(3);
  const auto samples = sample_anchors(grid, label_anchors(grid, {}, crowd, take_all), {}, take_all, random);
  const auto is_outside = [](const Box& anchor) {
    return clip(anchor, {128, 128}).area() <= anchor.area() / 2;
  };
  EXPECT_EQ(std::ssize(samples), std::ranges::count_if(all_anchors(grid), is_outside));
  for (const auto& [place, positive, target] : samples) {
    EXPECT_FALSE(positive);
    EXPECT_TRUE(is_outside(grid.levels[place.level].at(place.y, place.x, place.shape)));
  }
}

}  // namespace
}  // namespace frcnn
