#include "data/dataset/detection.h"

#include <algorithm>
#include <utility>

namespace frcnn {
namespace {

// A list begins with its length.
template <typename T>
void append(std::vector<float>& floats, const std::vector<T>& list) {
  const auto* values = reinterpret_cast<const float*>(list.data());
  floats.push_back(static_cast<float>(list.size()));
  floats.insert(floats.end(), values, values + list.size() * (sizeof(T) / sizeof(float)));
}

template <typename T>
std::vector<T> take(const float*& next) {
  std::vector<T> list(static_cast<size_t>(*next++));
  const size_t count = list.size() * (sizeof(T) / sizeof(float));
  std::copy_n(std::exchange(next, next + count), count, reinterpret_cast<float*>(list.data()));
  return list;
}

}  // namespace

std::vector<float> pack_detections(const std::vector<Detection>& detections) {
  std::vector<float> floats;
  for (const auto& [box, score, label, shape] : detections) {
    const float polygons = shape ? static_cast<float>(shape->polygons.size()) : -1;
    floats.insert(floats.end(), {box.x1, box.y1, box.x2, box.y2, score, static_cast<float>(label), polygons});
    if (!shape) continue;
    for (const std::vector<Point>& polygon : shape->polygons) append(floats, polygon);
    append(floats, shape->keypoints);
    append(floats, shape->corners);
  }
  return floats;
}

std::vector<Detection> unpack_detections(const std::vector<float>& floats) {
  std::vector<Detection> detections;
  for (const float* next = floats.data(); next != floats.data() + floats.size();) {
    const float* row = std::exchange(next, next + 7);
    detections.push_back({{row[0], row[1], row[2], row[3]}, row[4], static_cast<int>(row[5])});
    if (row[6] < 0) continue;
    Shape shape;
    while (std::ssize(shape.polygons) < static_cast<int>(row[6])) shape.polygons.push_back(take<Point>(next));
    shape.keypoints = take<Keypoint>(next);
    shape.corners = take<Point>(next);
    detections.back().shape = std::make_shared<const Shape>(std::move(shape));
  }
  return detections;
}

}  // namespace frcnn
