#pragma once

#include <string>
#include <string_view>

#include "data/dataset/dataset.h"

// The `rle` of CVAT's <mask>: the lengths of the runs along the rows of its box, background first.

namespace frcnn {

Mask read_cvat_runs(std::string_view rle, const Object& box);  // InputError saying what is wrong with them

std::string write_cvat_runs(const Mask& mask);  // over its bounds

}  // namespace frcnn
