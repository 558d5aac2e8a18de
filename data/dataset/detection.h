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

// For a change of scale or origin, given as what it does to a box. Its mask must not be pasted yet.
inline void transform(Detection& detection, const std::function<Box(const Box&)>& change) {
  detection.box = change(detection.box);
  detection.shape = transform_shape(detection.shape, [&](Point point) {
    const auto x = static_cast<float>(point.x), y = static_cast<float>(point.y);
    const Box moved = change({x, y, x, y});
    return Point{moved.x1, moved.y1};
  });
}

// As they travel between ranks, with their masks pasted.
std::vector<float> pack_detections(const std::vector<Detection>& detections);
std::vector<Detection> unpack_detections(const std::vector<float>& floats);

}  // namespace frcnn
