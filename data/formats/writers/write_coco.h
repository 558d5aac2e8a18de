#pragma once

#include "common/files.h"
#include "data/dataset/dataset.h"

namespace frcnn {

constexpr std::string_view kWrittenByCheck =
    R"({"info":{"description":"Written by frcnn check"},"licenses":[])";

inline fs::path coco_file(const fs::path& folder, const Split& split) {
  return folder / (split.name + ".json");
}

// `head` opens the JSON object, and holds all that comes before its three lists.
void write_coco_file(const fs::path& path, std::string_view head, const Split& split,
                     const std::vector<ClassInfo>& classes, const Skeleton& skeleton);

// Writes each split to its `coco_file`, with the dataset's ids and the images' full paths.
void write_coco(const Dataset& dataset, const fs::path& folder);

}  // namespace frcnn
