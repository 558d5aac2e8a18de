#pragma once

#include "data/dataset/shape.h"
#include "ops/box.h"

namespace frcnn {

struct Detection {
  Box box;  // in pixels of the original image
  float score;
  int label;  // an index into the model's classes
  SharedShape shape;
};

}  // namespace frcnn
