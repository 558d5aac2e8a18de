#pragma once

#include "detection/eval/results.h"

namespace frcnn {

// With every object's mask as runs. An object with only a box becomes a crowd that fills it, so that a
// detection there is neither correct nor false.
ImageRecord with_masks_as_runs(ImageRecord image);

// Likewise for the results of a file, which messages call `file`. InputError for a mask of another size than
// its image.
void turn_masks_into_runs(SplitResults& results, const Split& split, const std::string& file);

// Of such a result and object. For a crowd, the share of the detection that lies inside it.
double mask_iou(const Result& result, const Object& object);

}  // namespace frcnn
