#pragma once

#include <span>

#include "data/formats/support/draft.h"

// What the readers share to keep an object's mask.

namespace frcnn {

// From x, y, x, y, ... InputError unless they are pairs of finite numbers within kFarthestCorner.
Polygon polygon_of(std::span<const double> values);

Polygon ellipse_in(const Object& box, double radians = 0);  // turned about its centre

// Widens `whole` to hold `part`, and adds the part's mask to its own.
void add_part(Object& whole, const Object& part);

// Gives the masks the image's size, once that is known, and notes those that do not fit it or their box.
void settle_masks(Draft& draft, DraftImage& image);

}  // namespace frcnn
