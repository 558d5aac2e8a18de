#pragma once

#include "detection/eval/evaluation.h"

namespace frcnn {

// A 10 x 10 object, and a detection of the same size, at the top of an image.
inline Object object_at(double x, int label = 0) { return {x, 0, 10, 10, 100, label}; }
inline Detection detection_at(float x, float score, int label = 0) {
  return {{x, 0, x + 10, 10}, score, label};
}

// A split with its detections, built up image by image.
struct Scene {
  std::vector<ClassInfo> classes{{"cat", {"7"}}, {"dog", {"90"}}};
  Split split{"val"};
  SplitDetections detections;

  Scene& add(std::vector<Object> objects, std::vector<Detection> found) {
    split.images.push_back(
        {.id = Id{std::to_string(split.images.size() + 1)}, .objects = std::move(objects)});
    detections.push_back(std::move(found));
    return *this;
  }

  SplitResults results() const { return to_results(split, classes, detections); }
  Evaluation evaluated(const EvaluationSettings& settings = {}) const {
    return evaluate(split, classes, results(), settings);
  }
};

}  // namespace frcnn
