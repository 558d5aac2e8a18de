#pragma once

#include "data/formats/support/draft.h"

namespace frcnn {

// Whether boxes that are shares of their images' sides lack those, so that even `score` needs the images.
bool needs_image_sizes(const Draft& draft);

// What follows any reader: it measures the images, holds the boxes against them, and settles classes and ids.
Dataset finish(Draft& draft, DataFormat format);

}  // namespace frcnn
