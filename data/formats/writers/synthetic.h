#pragma once

#include "common/files.h"

namespace frcnn {

enum class SyntheticScenes {
  kFigures,  // rectangles, rings and triangles with their masks, and the triangles' corners as keypoints
  kRows,     // slanted rows of bars that touch, and single squares, as polygons
};

// Writes a COCO dataset: folder/annotations/instances_SPLIT.json and folder/images/SPLIT/, with 70% of the
// images in `train` and 15% each in `val` and `test`. The same arguments give the same files. InputError if
// `folder` holds anything, or `images` cannot fill the splits.
void write_synthetic(const fs::path& folder, int images, int seed,
                     SyntheticScenes scenes = SyntheticScenes::kFigures);

}  // namespace frcnn
