#pragma once

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// Joins classes and splits by name, and applies `choose_classes`. The classes that a part does not list are
// unknown in its images. Where any part has a `train` split, the splits called `all` go there.
// A split's images are numbered anew if their ids collide.
Dataset join_datasets(std::vector<Dataset> parts, const DataOptions& options, const DataUse& use);

}  // namespace frcnn
