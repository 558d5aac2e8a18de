#pragma once

#include <vector>

#include "data/dataset/dataset.h"

// A class is known in an image if each of its objects there has a box. Training does not teach an unknown
// class as background, and evaluation counts none of its detections as false.

namespace frcnn {

// For each label below `classes`, whether it is known in an image with these objects.
std::vector<bool> known_classes(const Coverage& coverage, const std::vector<Object>& objects, size_t classes);

// Makes any class that is added later unknown in the dataset's images. A dataset without classes is one of
// backgrounds, and so speaks for every class.
void cover_listed_classes(Dataset& dataset);

// Follows a change of the dataset's classes. `new_labels` is by old label, with -1 for a class that is gone.
void relabel_coverage(Dataset& dataset, const std::vector<int>& new_labels);

// Makes every class known in every image.
void forget_coverage(Dataset& dataset);

}  // namespace frcnn
