#pragma once

#include <string>
#include <vector>

#include "data/check/box_shapes.h"

namespace frcnn {

struct SplitCounts {
  std::string name;
  size_t images = 0;
  size_t boxes = 0;
  size_t ignored_boxes = 0;  // crowds and difficult objects
  size_t masks = 0;          // of the other boxes
  size_t poses = 0;          // likewise: those with keypoints
  size_t rotated_boxes = 0;
  size_t empty_images = 0;
  size_t most_boxes = 0;          // in one image
  std::vector<size_t> per_class;  // boxes, by label
};

struct Survey {
  std::vector<SplitCounts> splits;
  BoxShapes boxes;
  int bit_depth = 16;
  InputOptions input;                      // at which `boxes` were measured
  std::string config_name;                 // that gave it; empty for the defaults
  int densest = 0;                         // objects in an image, or in a tile
  std::vector<std::string> raised_limits;  // for those, by training, as KEY=VALUE
  std::string obstacle;                    // why the data cannot be trained on; empty if it can
};

// Decodes every image, and adds what it finds to the dataset's problems, which it sorts by file.
Survey survey_dataset(Dataset& dataset, const DataOptions& data, const InputOptions& input,
                      const AnchorOptions& anchors, MapLevels levels);

// Up to `count` images, spread evenly over the split, that have no problem which keeps them from being read.
std::vector<const ImageRecord*> pick_samples(const Dataset& dataset, const Split& split, size_t count);

std::string survey_text(const Dataset& dataset, const Survey& survey);
std::string survey_json(const Dataset& dataset, const Survey& survey);

}  // namespace frcnn
