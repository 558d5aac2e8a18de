#pragma once

#include "common/files.h"
#include "data/dataset.h"

namespace frcnn {

// Writes each split as `folder`/SPLIT.json, with the dataset's ids and the images' full paths. InputError,
// before anything is written, if that would replace a file that came from elsewhere.
void write_coco(const Dataset& dataset, const fs::path& folder);

}  // namespace frcnn
