#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "data/dataset/mask.h"

namespace frcnn {

struct Keypoint {
  Point at;
  // In a label it is COCO's visibility: 0 for a point that is not labelled, 1 hidden, 2 seen. In a detection
  // it is a probability, and 0 for a point that its class lacks. A point with 0 lies at (0, 0).
  float score;
};

// An object's mask as its file gives it: the union of the polygons and the runs. A detection has runs alone.
struct Segmentation {
  ImageSize image;  // that it lies in; 0 x 0 while that is not known
  std::vector<Polygon> polygons;
  Mask runs;
  std::string id;  // of its COCO annotation

  Mask pixels() const { return pixels({0, 0, UINT16_MAX, UINT16_MAX}); }
  Mask pixels(PixelBox window) const;  // only those in `window`
};

// Where the points (0, 0), (1, 0) and (0, 1) have been moved to.
struct Axes {
  Point origin{0, 0};
  Point across{1, 0};
  Point down{0, 1};

  Point place(Point point) const;
  Axes inverse() const;
};

// What an object or a detection has beside its box. Any part may be empty.
struct Shape {
  // It stays in the pixels of its own image, so that no geometric step has to resample it.
  std::shared_ptr<const Segmentation> mask;
  Axes mask_axes;
  std::vector<float> mask_probabilities;  // of a detection, until they are pasted: a square grid over its box
  std::vector<Keypoint> keypoints;        // one for each of its Skeleton's names
  std::vector<Point> corners;             // four, of its rotated box: see corners.h
};

// Shared, since most copies of an object leave its shape alone. Null for a plain box.
using SharedShape = std::shared_ptr<const Shape>;

inline const Segmentation* mask_of(const SharedShape& shape) { return shape ? shape->mask.get() : nullptr; }

// A copy of `shape`, which may be null, with `mask` in place of its mask or its probabilities.
SharedShape with_mask(const SharedShape& shape, Segmentation mask);

// Every geometric step gives a box's shape the same affine transform through this. Null stays null.
SharedShape transform_shape(const SharedShape& shape, const std::function<Point(Point)>& transform);

}  // namespace frcnn
