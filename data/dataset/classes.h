#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/dataset/class_match.h"
#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

std::vector<std::string> class_names(const std::vector<ClassInfo>& classes);

// Makes `order` the dataset's classes, matched by name; one that the dataset has keeps its id. The boxes of
// all other classes are dropped, and their numbers returned by name.
std::map<std::string, size_t> reorder_classes(Dataset& dataset, std::vector<ClassInfo> order);

// For the classes of one dataset that come from several lists. The user's keys and the model are lists too.
NameMatcher class_matcher(std::vector<std::vector<std::string>> lists, const DataOptions& options,
                          const DataUse& use);

// Makes one class of those that the splits spell differently.
void merge_spellings(Dataset& dataset, const DataOptions& options, const DataUse& use);

// Applies data.unlabelled_classes, data.rename and then data.classes. InputError for a name that the dataset
// lacks.
void choose_classes(Dataset& dataset, const DataOptions& options, const DataUse& use);

// For each of `classes`, whether `names`, the value of test.classes, lists it or is empty. InputError for
// another name.
std::vector<bool> chosen_classes(const std::vector<ClassInfo>& classes,
                                 const std::vector<std::string>& names);

// Gives every class an id of its own, in the dataset and in each split: one that has none gets the lowest
// free number from 1. A split that agrees with the dataset is left without `class_ids`.
void settle_class_ids(Dataset& dataset);

// The dataset's classes with the ids that `split` gives them, which are the ids of its results.
std::vector<ClassInfo> classes_of(const Dataset& dataset, const Split& split);

// Reorders the dataset's classes by name, so that its first ones are `model_classes` and a model's label is
// the dataset's. Each keeps the dataset's id where it has one. InputError naming the classes that have boxes
// in `split` and that the model does not know.
void align_classes(Dataset& dataset, const std::vector<ClassInfo>& model_classes, const std::string& split);

}  // namespace frcnn
