#include "data/tiles.h"

#include <gtest/gtest.h>

#include "detection/infer/merge.h"

namespace frcnn {
namespace {

const InputOptions kTiles{.tile = 200};
constexpr Box kImage{0, 0, 700, 450};

// What a detector would give that finds every visible piece of each object.
std::vector<View> views_of(const std::vector<Detection>& objects) {
  std::vector<View> views;
  for (const cv::Rect2f tile : cover_with_tiles({450, 700}, kTiles)) {
    View& view = views.emplace_back(View{{tile.x, tile.y, tile.br().x, tile.br().y}});
    for (const auto& [box, score, label] : objects) {
      const Box piece{std::max(box.x1, view.part.x1), std::max(box.y1, view.part.y1),
                      std::min(box.x2, view.part.x2), std::min(box.y2, view.part.y2)};
      if (piece.width() > 0 && piece.height() > 0) view.detections.push_back({piece, score, label});
    }
  }
  return views;
}

TEST(Tiles, CoverTheImageWithTheOverlap) {
  const std::vector<cv::Rect> expected{{0, 0, 200, 90}, {100, 0, 200, 90}, {201, 0, 200, 90}};
  EXPECT_EQ(cover_with_tiles({90, 401}, kTiles), expected);
  EXPECT_EQ(cover_with_tiles({350, 350}, kTiles).size(), 4U);
  EXPECT_EQ(cover_with_tiles({200, 31}, kTiles), std::vector{cv::Rect(0, 0, 31, 200)});
  EXPECT_EQ(cover_with_tiles({900, 900}, {}), std::vector{cv::Rect(0, 0, 900, 900)});
}

TEST(Tiles, HalfOfTrainingsHoldALoneObject) {
  RandomStream random(1);
  const cv::Rect image(0, 0, 4000, 3000);
  int hits = 0;
  for (int draw = 0; draw < 1000; ++draw) {
    const cv::Rect tile =
        random_tile({3000, 4000}, {{.x = 3980, .y = 700, .width = 10, .height = 10}}, kTiles, random);
    EXPECT_EQ(tile & image, tile);
    EXPECT_TRUE(tile == image || tile.size() == cv::Size(200, 200));
    hits += tile.contains({3985, 705}) ? 1 : 0;
  }
  EXPECT_NEAR(hits, 500, 60);
}

TEST(Tiles, AnObjectOfAnySizeAndPlaceIsFoundOnceAndWhole) {
  RandomStream random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const auto side = [&] { return static_cast<float>(std::exp(random.uniform(1, 6))); };
    const float width = side(), height = side();
    const auto x = static_cast<float>(random.uniform(0, 700 - width)),
               y = static_cast<float>(random.uniform(0, 450 - height));
    const Detection object{{x, y, x + width, y + height}, 0.75F, 1};
    const std::vector<Detection> merged = merge_tiles(views_of({object}), {kImage});
    ASSERT_EQ(merged.size(), 1U) << x << " " << y << " " << width << " " << height;
    EXPECT_GT(iou(merged[0].box, object.box), 0.999);
    EXPECT_FLOAT_EQ(merged[0].score, 0.75F);
  }
}

TEST(Tiles, NeighboursStayApartAndAnUnconfirmedPieceIsDropped) {
  std::vector<View> views =
      views_of({{{150, 20, 230, 60}, 0.9F, 0}, {{150, 50, 230, 90}, 0.8F, 0}, {{150, 20, 230, 60}, 0.7F, 1}});
  views[0].detections.push_back({{190, 100, 200, 110}, 0.99F, 2});
  const View whole{kImage, {{{300, 100, 600, 400}, 0.6F, 2}, {{500, 10, 520, 30}, 0.6F, 2}}};
  std::vector<float> scores;
  for (const Detection& found : merge_tiles(views, whole)) scores.push_back(found.score);
  EXPECT_EQ(scores, (std::vector{0.9F, 0.8F, 0.7F, 0.6F}));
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
