#pragma once

#include "common/files.h"
#include "data/dataset/dataset.h"

namespace frcnn {

// torchvision's COCO head has a column for each id up to 90, though COCO uses only 80 of them.
constexpr int kCocoColumns = 91;

std::vector<ClassInfo> coco_classes();  // The id of each is its column there.

// The classes of a head of `columns`, the first of which is the background; a class's id is its column.
// `file` has one name a line: of every class, of every column, or for a COCO head of the 80 classes in use.
// Without a file a COCO head gets COCO's names, and any other class_1, class_2 and so on.
std::vector<ClassInfo> name_classes(int columns, const fs::path& file, const std::string& encoding = {});

}  // namespace frcnn
