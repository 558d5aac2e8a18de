#pragma once

#include <string>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// The other formats in a dataset's folder must agree with the one that is read, unless the caller holds the
// result to a fingerprint.
enum class OtherFormats { kCompared, kIgnored };

// Detects the format, splits and classes at each of `options.paths()` and reads the annotations. With
// Images::kNeeded every image is also located and has a size; one that is missing or has a broken header
// stays in its split (1 x 1 if no size is annotated), is listed as a problem, and fails in `read_image`.
Dataset load_dataset(const DataOptions& options, Images images, const DataUse& use = {},
                     OtherFormats others = OtherFormats::kCompared);

// `load_dataset` that goes on past the annotation files that it would refuse, and lists each as a
// kInvalidAnnotation. `refuse_invalid_annotations` then throws what it would have thrown.
Dataset inspect_dataset(const DataOptions& options, Images images, const DataUse& use = {},
                        OtherFormats others = OtherFormats::kCompared);
void refuse_invalid_annotations(const Dataset& dataset);

// Logs the format, classes and splits, a count of each kind of problem, and the fields of unknown meaning.
void announce(const Dataset& dataset);

}  // namespace frcnn
