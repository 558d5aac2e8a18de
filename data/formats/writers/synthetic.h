#pragma once

#include "common/files.h"

namespace frcnn {

// Writes a COCO dataset of rectangles, rings and triangles, with their masks:
// folder/annotations/instances_SPLIT.json and folder/images/SPLIT/, with 70% of the images in `train` and 15%
// each in `val` and `test`. The same arguments give the same files. InputError if `folder` holds anything, or
// `images` cannot fill the splits.
void write_synthetic(const fs::path& folder, int images, int seed);

}  // namespace frcnn
