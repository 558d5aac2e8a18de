#pragma once

#include <array>
#include <string>
#include <vector>

#include "data/dataset.h"
#include "data/options.h"

namespace frcnn {

struct SplitCounts {
  std::string name;
  size_t images = 0;
  size_t boxes = 0;
  size_t ignored_boxes = 0;  // crowds and difficult objects
  size_t empty_images = 0;
  size_t most_boxes = 0;          // in one image
  std::vector<size_t> per_class;  // boxes, by label
};

using Spread = std::array<double, 5>;  // the least, the 5th, 50th and 95th percentile, and the greatest
inline constexpr std::array<float, 3> kCoverageIous{0.3F, 0.5F, 0.7F};

constexpr int kTinySide = 16;  // in pixels of the input: four cells of the finest map

// Of the boxes that are learnt from, in all splits. With no such boxes everything is 0.
struct BoxShapes {
  size_t count = 0;
  std::array<size_t, 3> by_size{};   // COCO's small, medium and large, in original pixels
  Spread side{};                     // the root of the area, in pixels of the network's input
  Spread ratio{};                    // height over width
  std::array<double, 3> coverage{};  // the shares whose best anchor reaches each of kCoverageIous
  int suggested_tile = 0;            // for input.tile, if most boxes are tiny and tiles would help
};

struct Survey {
  std::vector<SplitCounts> splits;
  BoxShapes boxes;
  int bit_depth = 16;
  InputOptions input;       // at which `boxes` were measured
  std::string config_name;  // that gave it; empty for the defaults
  std::string obstacle;     // why the data cannot be trained on; empty if it can
};

// Decodes every image, and adds what it finds to the dataset's problems, which it sorts by file.
Survey survey_dataset(Dataset& dataset, const DataOptions& data, const InputOptions& input,
                      const AnchorOptions& anchors, MapLevels levels);

// Up to `count` images, spread evenly over the split, that have no problem which keeps them from being read.
std::vector<const ImageRecord*> pick_samples(const Dataset& dataset, const Split& split, size_t count);

std::string survey_text(const Dataset& dataset, const Survey& survey);
std::string survey_json(const Dataset& dataset, const Survey& survey);

}  // namespace frcnn
