#pragma once

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// `all` beside `val` or `test` may well include them.
void leave_out_other_splits(Dataset& dataset, Split& all);

// Leaves the dataset with a `train` and a `val` split: `all` or a lone split becomes `train`, and where there
// is no `val` a seeded part of `train` is moved there, which is logged. InputError if there is nothing to
// train on.
void ensure_train_and_val(Dataset& dataset, const DataOptions& options);

// The split called `name` or one of its aliases; with an empty name `val`, or the only split.
const Split& select_split(const Dataset& dataset, const std::string& name);

// A digest of the split's file names, sizes and boxes, which moving the dataset does not change.
std::string fingerprint(const Split& split);
std::string fingerprint_of_masks(const Split& split);
std::string fingerprint_of_points(const Split& split);  // keypoints and corners

// These count the objects that have such a shape and are not ignored.
size_t count_masks(const Split& split);
size_t count_poses(const Split& split);  // with a labelled keypoint
size_t count_rotated_boxes(const Split& split);

}  // namespace frcnn
