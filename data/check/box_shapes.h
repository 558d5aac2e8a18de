#pragma once

#include <array>
#include <span>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

using Spread = std::array<double, 5>;  // the least, the 5th, 50th and 95th percentile, and the greatest
inline constexpr std::array<float, 3> kCoverageIous{0.3F, 0.5F, 0.7F};

constexpr int kTinySide = 16;  // in pixels of the input: four cells of the finest map

// Of the boxes that are learnt from. With no such boxes everything is 0.
struct BoxShapes {
  size_t count = 0;
  std::array<size_t, 3> by_size{};   // COCO's small, medium and large, in original pixels
  Spread side{};                     // the root of the area, in pixels of the network's input
  Spread ratio{};                    // height over width
  std::array<double, 3> coverage{};  // the shares whose best anchor reaches each of kCoverageIous
  int suggested_tile = 0;            // for input.tile, if most boxes are tiny and tiles would help
};

BoxShapes measure_boxes(std::span<const Split> splits, const InputOptions& input,
                        const AnchorOptions& anchors = {}, MapLevels levels = {});

// With sizes that suit the boxes of `train`, where `anchors` asks for that.
AnchorOptions fit_anchors(AnchorOptions anchors, const Split& train, const InputOptions& input);

}  // namespace frcnn
