#pragma once

#include <string>

#include "data/formats/support/draft.h"

namespace frcnn {

// The first thing that `other`, a reading of the same folder in another format, says against `chosen` or
// beyond it; empty if it is a conversion of all or a part of it. Conversions round and clip boxes, resize
// images, and lose crowds and difficult objects.
std::string disagreement(const Dataset& chosen, const Dataset& other, const Draft& draft);

}  // namespace frcnn
