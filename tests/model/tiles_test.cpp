#include "data/images/tiles.h"

#include <gtest/gtest.h>

#include "data/dataset/corners.h"
#include "detection/infer/merge.h"

namespace frcnn {
namespace {

const InputOptions kTiles{.tile = 200};
constexpr ImageSize kImage{1450, 2700};

// What a detector would give that finds each object, or with `knows_pieces` each piece, from `least_side`
// pixels of its level on.
std::vector<TileLevel> levels_of(const std::vector<Detection>& objects, bool knows_pieces = true,
                                 float least_side = 0) {
  std::vector<TileLevel> levels;
  for (const ImageSize size : tile_levels(kImage, kTiles)) {
    const auto scale = static_cast<float>(1 << levels.size());
    const auto scaled = [&](const cv::Rect2f& rect) {
      return Box{rect.x * scale, rect.y * scale, rect.br().x * scale, rect.br().y * scale};
    };
    TileLevel& level = levels.emplace_back(TileLevel{scaled(cv::Rect(0, 0, size.width, size.height))});
    for (const cv::Rect& tile : cover_with_tiles(size, kTiles)) {
      View& view = level.tiles.emplace_back(View{scaled(tile)});
      for (const auto& [box, score, label, shape] : objects) {
        const Box piece{std::max(box.x1, view.part.x1), std::max(box.y1, view.part.y1),
                        std::min(box.x2, view.part.x2), std::min(box.y2, view.part.y2)};
        const bool is_known =
            (knows_pieces || piece.area() == box.area()) && longer_side(box) >= least_side * scale;
        if (is_known && piece.width() > 0 && piece.height() > 0)
          view.detections.push_back({piece, score, label, shape});
      }
    }
  }
  return levels;
}

std::vector<float> scores_of(const std::vector<TileLevel>& levels) {
  std::vector<float> scores;
  for (const Detection& found : merge_tiles(levels)) scores.push_back(found.score);
  std::ranges::sort(scores, std::greater());
  return scores;
}

TEST(Tiles, CoverTheImageWithTheOverlap) {
  const std::vector<cv::Rect> expected{{0, 0, 200, 90}, {100, 0, 200, 90}, {201, 0, 200, 90}};
  EXPECT_EQ(cover_with_tiles({90, 401}, kTiles), expected);
  EXPECT_EQ(cover_with_tiles({350, 350}, kTiles).size(), 4U);
  EXPECT_EQ(cover_with_tiles({200, 31}, kTiles), std::vector{cv::Rect(0, 0, 31, 200)});
  EXPECT_EQ(cover_with_tiles({900, 900}, {}), std::vector{cv::Rect(0, 0, 900, 900)});
}

TEST(Tiles, AMergedObjectKeepsItsShape) {
  const auto shape = std::make_shared<const Shape>(Shape{.keypoints = {{{190, 30}, 1}}});
  const std::vector<Detection> merged = merge_tiles(levels_of({{{170, 20, 230, 60}, 0.9F, 0, shape}}));
  ASSERT_EQ(merged.size(), 1U);
  EXPECT_EQ(merged.front().shape->keypoints.at(0).at.x, 190);
}

TEST(Tiles, RowsOfTouchingSlantedObjectsKeepEveryOne) {
  for (const double length : {40, 150}) {
    std::vector<Detection> objects;
    for (int number = 0; number < 60; ++number) {
      const ExactRotatedBox bar{700.0 - 8 * number, 200.0 + 8 * number, length, length, -4, 4};
      objects.push_back({bar.as<float>().bounds(), 0.9F - 0.001F * static_cast<float>(number), 0,
                         with_corners(nullptr, bar)});
    }
    std::vector<TileLevel> levels = levels_of(objects);
    for (TileLevel& level : levels) {
      for (View& view : level.tiles) {
        std::erase_if(view.detections,
                      [&](const Detection& each) { return clip(each.shape->corners, view.part).empty(); });
        for (Detection& piece : view.detections) {
          const auto [x1, y1, x2, y2] = bounds_of(clip(piece.shape->corners, view.part));
          piece.box = Object::from_corners(x1, y1, x2, y2).box();
          piece.shape = with_corners(nullptr, part_within(rotated_box_of(piece), view.part));
        }
      }
    }
    std::vector<Detection> merged = merge_tiles(levels);
    suppress_overlaps(merged, 0.5F, /*across_classes=*/true);
    EXPECT_EQ(merged.size(), objects.size());
    for (const Detection& object : objects)
      EXPECT_TRUE(
          std::ranges::any_of(merged, [&](const Detection& found) { return iou(found, object) > 0.9F; }));
  }
}

TEST(Tiles, LevelsHalveTheImageUntilItFits) {
  EXPECT_EQ(tile_levels({90, 803}, kTiles), (std::vector<ImageSize>{{90, 803}, {45, 401}, {22, 200}}));
  EXPECT_EQ(tile_levels({3, 9000}, kTiles), (std::vector<ImageSize>{{3, 9000}, {1, 4500}}));
  EXPECT_EQ(tile_levels({900, 900}, {}).size(), 1U);
}

TEST(Tiles, HalfOfTrainingsHoldALoneObjectAndALargeOneIsSeenWhole) {
  RandomStream random(1);
  const cv::Rect image(0, 0, 4000, 3000), large(1000, 1000, 400, 400);
  int hits = 0, finest = 0, whole = 0;
  for (int draw = 0; draw < 1000; ++draw) {
    const cv::Rect tile =
        random_tile({3000, 4000}, {{.x = 3980, .y = 700, .width = 10, .height = 10}}, kTiles, random);
    EXPECT_EQ(tile & image, tile);
    finest += tile.size() == cv::Size(200, 200) ? 1 : 0;
    hits += tile.contains({3985, 705}) ? 1 : 0;
    const cv::Rect other =
        random_tile({3000, 4000}, {{.x = 1000, .y = 1000, .width = 400, .height = 400}}, kTiles, random);
    whole += (other & large) == large && other.width == 800 ? 1 : 0;
  }
  EXPECT_NEAR(hits, 500, 60);
  EXPECT_NEAR(finest, 875, 40);
  EXPECT_NEAR(whole, 42, 20);  // a half, a third of the levels, and a quarter of the places
}

TEST(Tiles, AnObjectOfAnySizeAndPlaceIsFoundOnceAndWhole) {
  RandomStream random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto side = [&] { return static_cast<float>(std::exp(random.uniform(std::log(20), 7))); };
    const float width = side(), height = side();
    // The coarsest level lacks the last rows and columns.
    const auto x = static_cast<float>(random.uniform(0, 2688 - width)),
               y = static_cast<float>(random.uniform(0, 1440 - height));
    const Detection object{{x, y, x + width, y + height}, 0.75F, 1};
    const std::vector<Detection> merged = merge_tiles(levels_of({object}, trial % 2 == 0, 20));
    ASSERT_EQ(merged.size(), 1U) << x << " " << y << " " << width << " " << height;
    EXPECT_GT(iou(merged[0].box, object.box), 0.999);
    EXPECT_FLOAT_EQ(merged[0].score, 0.75F);
  }
}

TEST(Tiles, NeighboursStayApartAndAnUnconfirmedPieceIsDropped) {
  std::vector<TileLevel> levels = levels_of(
      {{{150, 20, 230, 60}, 0.9F, 0}, {{150, 50, 230, 90}, 0.8F, 0}, {{150, 20, 230, 60}, 0.7F, 1}});
  levels[0].tiles[0].detections.push_back({{190, 100, 200, 110}, 0.99F, 2});
  EXPECT_EQ(scores_of(levels), (std::vector{0.9F, 0.8F, 0.7F}));
}

TEST(Tiles, ObjectsOnALargeOneStayAndItsPartsGo) {
  std::vector<TileLevel> levels =
      levels_of({{{10, 10, 390, 390}, 0.9F, 0}, {{30, 30, 50, 50}, 0.8F, 0}, {{100, 100, 170, 170}, 0.7F, 1}},
                false, 20);
  levels[0].tiles[0].detections.push_back({{12, 60, 90, 190}, 0.95F, 2});
  EXPECT_EQ(scores_of(levels), (std::vector{0.9F, 0.8F, 0.7F}));
}

TEST(Tiles, ACoarseLevelDoesNotOverruleATileThatShowsAllOfAnObject) {
  std::vector<TileLevel> levels = levels_of({{{20, 20, 90, 90}, 0.5F, 0}});
  levels[1].tiles[0].detections = {{{20, 20, 90, 90}, 0.9F, 0}, {{100, 100, 180, 180}, 0.9F, 0}};
  EXPECT_EQ(scores_of(levels), std::vector{0.5F});
}

TEST(SuppressOverlaps, WithinOrAcrossClasses) {
  const std::vector<Detection> all{{{8, 0, 18, 10}, 0.5F, 0},
                                   {{0, 0, 18, 10}, 0.9F, 0},
                                   {{0, 0, 18, 10}, 0.7F, 1},
                                   {{30, 0, 40, 10}, 0.1F, 0}};
  for (const bool across : {false, true}) {
    std::vector<Detection> kept = all;
    suppress_overlaps(kept, 0.5F, across);
    ASSERT_EQ(kept.size(), across ? 2U : 3U);
    EXPECT_EQ(kept.front().score, 0.9F);
    EXPECT_EQ(kept.back().score, 0.1F);
  }
}

}  // namespace
}  // namespace frcnn
