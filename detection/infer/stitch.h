#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "data/dataset/detection.h"

namespace frcnn {

constexpr float kSameObjectIou = 0.5F;
constexpr float kTrustInPieces = 0.05F;  // beside a view of the whole object
inline constexpr std::array kEdges{&Box::x1, &Box::y1, &Box::x2, &Box::y2};

inline float longer_side(const Box& box) { return std::max(box.width(), box.height()); }

// What was found in one tile. All boxes are in pixels of the full image.
struct View {
  Box part;
  std::vector<Detection> detections;
};

// The image at one scale, under tiles of one size.
struct TileLevel {
  Box image;
  std::vector<View> tiles;  // at least one

  float side() const { return longer_side(tiles.front().part); }

  // For each edge of `box`, whether it lies at or beyond a border of the tile past which the image goes on.
  std::array<bool, 4> cut_edges(const Box& box, size_t tile) const;
};

struct Stitched {
  Detection found;
  bool is_seen_whole;  // in one tile

  float priority() const { return found.score * (is_seen_whole ? 1 : 0.5F); }
};

// One for each object that the tiles show, whole or in pieces.
std::vector<Stitched> stitch_tiles(const TileLevel& level);

}  // namespace frcnn
