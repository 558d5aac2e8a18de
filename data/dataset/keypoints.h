#pragma once

#include <set>

#include "data/dataset/dataset.h"

// Keeps the keypoints of objects in step with the skeleton that names them.
namespace frcnn {

bool is_pose(const SharedShape& shape);  // whether it has a labelled keypoint

// Adds the points, limbs, flips and sigmas of `part` to `all`, and returns where each of its points stands
// there. Points of one name are one point. InputError past kMaxKeypoints.
std::vector<int> merge_skeleton(Skeleton& all, const Skeleton& part);

// Gives an object that has keypoints `count` of them, with its point i at `places[i]`, or dropped if that is
// -1.
void move_keypoints(Object& object, const std::vector<int>& places, int count);
void move_keypoints(Dataset& dataset, const std::vector<int>& places, int count);

bool are_numbers(const std::vector<std::string>& names);
std::set<int> labelled_keypoints(const Dataset& dataset);  // on any object

// For each of `names`, its index in `others` or -1. They go by position if both lists have one length, and
// one of them is only numbered.
std::vector<int> match_keypoints(const std::vector<std::string>& names,
                                 const std::vector<std::string>& others);

// Makes `names` the dataset's keypoints, and drops its others, which is noted if they were labelled. It
// leaves a dataset without keypoints alone. InputError if they have no point in common.
void order_keypoints(Dataset& dataset, const std::vector<std::string>& names);

// With only the points that the class has.
Skeleton skeleton_of_class(const Skeleton& skeleton, const std::string& class_name);

// As Skeleton::classes, going by the points that are labelled in `split`. A class without objects has all.
std::map<std::string, std::vector<int>> keypoints_by_class(const Dataset& dataset, const Split& split);

}  // namespace frcnn
