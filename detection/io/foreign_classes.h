#pragma once

#include "common/files.h"
#include "data/dataset/dataset.h"

// The classes of a detector whose file does not name them.

namespace frcnn {

// COCO's 80, with their ids. Each id is also the class's label in torchvision's COCO head.
std::vector<ClassInfo> coco_classes();

// `num_classes` is as in torchvision, and counts the background; a class's id is its label there. `file` has
// one name a line: of every class, with or without the background, or for a COCO head of the 80 in use.
// Without a file a COCO head gets COCO's names, and any other class_1, class_2 and so on.
std::vector<ClassInfo> name_classes(int num_classes, const fs::path& file, const std::string& encoding);

// For detectron2, which has no unused classes and counts from 0. Without a file they are class_0, class_1 and
// so on.
std::vector<ClassInfo> name_classes_from_zero(int count, const fs::path& file, const std::string& encoding);

}  // namespace frcnn
