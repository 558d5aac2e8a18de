#include "data/dataset/detection.h"

#include <utility>

namespace frcnn {
namespace {

void append(std::vector<float>& floats, const auto... values) {
  floats.insert(floats.end(), {static_cast<float>(values)...});
}

// The lengths of the lists come first; -1 runs stand for no mask.
void append_shape(std::vector<float>& floats, const Shape& shape) {
  const Segmentation none;
  const Segmentation& mask = shape.mask ? *shape.mask : none;
  append(floats, shape.keypoints.size(), shape.corners.size(), shape.mask ? std::ssize(mask.runs.runs()) : -1,
         mask.image.height, mask.image.width);
  for (const Keypoint& point : shape.keypoints) append(floats, point.at.x, point.at.y, point.score);
  for (const Point corner : shape.corners) append(floats, corner.x, corner.y);
  for (const Run run : mask.runs.runs()) append(floats, run.x, run.top, run.bottom);
}

SharedShape take_shape(const float*& next) {
  const float* head = std::exchange(next, next + 5);
  const auto number = [&](int index) { return static_cast<int>(head[index]); };
  const auto pixel = [&](int index) { return static_cast<uint16_t>(next[index]); };
  auto shape = std::make_shared<Shape>();
  for (; std::ssize(shape->keypoints) < number(0); next += 3)
    shape->keypoints.push_back({{next[0], next[1]}, next[2]});
  for (; std::ssize(shape->corners) < number(1); next += 2) shape->corners.push_back({next[0], next[1]});
  if (number(2) < 0) return shape;
  std::vector<Run> runs;
  for (; std::ssize(runs) < number(2); next += 3) runs.push_back({pixel(0), pixel(1), pixel(2)});
  return with_mask(shape, {.image = {number(3), number(4)}, .runs = Mask(std::move(runs))});
}

}  // namespace

std::vector<float> pack_detections(const std::vector<Detection>& detections) {
  std::vector<float> floats;
  for (const auto& [box, score, label, shape] : detections) {
    append(floats, box.x1, box.y1, box.x2, box.y2, score, label, shape != nullptr);
    if (shape) append_shape(floats, *shape);
  }
  return floats;
}

std::vector<Detection> unpack_detections(const std::vector<float>& floats) {
  std::vector<Detection> detections;
  for (const float* next = floats.data(); next != floats.data() + floats.size();) {
    const float* row = std::exchange(next, next + 7);
    detections.push_back({{row[0], row[1], row[2], row[3]}, row[4], static_cast<int>(row[5])});
    if (row[6] != 0) detections.back().shape = take_shape(next);
  }
  return detections;
}

}  // namespace frcnn
