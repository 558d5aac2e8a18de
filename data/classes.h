#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/dataset.h"

namespace frcnn {

std::vector<std::string> class_names(const std::vector<ClassInfo>& classes);

// Makes `order` the dataset's classes, matched by name; one that the dataset has keeps its id. The boxes of
// all other classes are dropped, and their numbers returned by name.
std::map<std::string, size_t> reorder_classes(Dataset& dataset, std::vector<ClassInfo> order);

// Gives every class an id of its own, in the dataset and in each split: one that has none gets the lowest
// free number from 1. A split that agrees with the dataset is left without `class_ids`.
void settle_class_ids(Dataset& dataset);

}  // namespace frcnn
