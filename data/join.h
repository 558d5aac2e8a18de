#pragma once

#include "data/dataset.h"

namespace frcnn {

// Joins classes and splits by name. Where any part has a `train` split, the splits called `all` go there.
// A split's images are numbered anew if their ids collide.
Dataset join_datasets(std::vector<Dataset> parts);

}  // namespace frcnn
