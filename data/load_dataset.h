#pragma once

#include <string>

#include "data/dataset.h"
#include "data/options.h"

namespace frcnn {

enum class Images { kNeeded, kNotNeeded };

// Detects the format, splits and classes at `options.path` and reads the annotations. With Images::kNeeded
// every image is also located and has a size; one that is missing or has a broken header stays in its split
// (1 x 1 if no size is annotated), is listed as a problem, and fails in `read_image`.
Dataset load_dataset(const DataOptions& options, Images images);

// Kinds of problem that callers act on.
constexpr const char* kInvalidAnnotation = "invalid_annotation";
constexpr const char* kMissingImage = "missing_image";
constexpr const char* kUnreadableImage = "unreadable_image";
constexpr const char* kSizeMismatch = "size_mismatch";
constexpr const char* kEmptyLabels = "empty_labels";
constexpr const char* kClassNeverLearnt = "class_never_learnt";

// `load_dataset` that goes on past the annotation files that it would refuse, and lists each as a
// kInvalidAnnotation. `refuse_invalid_annotations` then throws what it would have thrown.
Dataset inspect_dataset(const DataOptions& options, Images images);
void refuse_invalid_annotations(const Dataset& dataset);

// The dataset's classes with the ids that `split` gives them, which are the ids of its results.
std::vector<ClassInfo> classes_of(const Dataset& dataset, const Split& split);

// Logs the format, classes and splits, a count of each kind of problem, and the fields of unknown meaning.
void announce(const Dataset& dataset);

// Leaves the dataset with a `train` and a `val` split: `all` or a lone split becomes `train`, and where there
// is no `val` a seeded part of `train` is moved there, which is logged. InputError if there is nothing to
// train on.
void ensure_train_and_val(Dataset& dataset, const DataOptions& options);

// The split called `name` or one of its aliases; with an empty name `val`, or the only split.
const Split& select_split(const Dataset& dataset, const std::string& name);

// Reorders the dataset's classes by name, so that its first ones are `model_classes` and a model's label is
// the dataset's. Each keeps the dataset's id where it has one. InputError naming the classes that have boxes
// in `split` and that the model does not know.
void align_classes(Dataset& dataset, const std::vector<ClassInfo>& model_classes, const std::string& split);

// A digest of the split's file names, sizes and boxes, which moving the dataset does not change.
std::string fingerprint(const Split& split);

}  // namespace frcnn
