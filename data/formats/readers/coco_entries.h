#pragma once

#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/formats/support/draft.h"
#include "data/formats/syntax/coco_mask.h"

// The entries of a COCO file, one at a time and in the file's order. An absent id has an empty text.

namespace frcnn {

struct CocoImage {
  Id id;
  std::string file_name;
  ImageSize size;
  std::optional<std::vector<Id>> absent;  // LVIS's lists of categories; see Coverage
  std::vector<Id> incomplete;
};

struct CocoCategory {
  Id id;
  std::string name;
  std::string supercategory;
  Skeleton skeleton;  // only where keypoints are used
};

struct CocoAnnotation {
  Id id;
  Id image_id;
  Id category_id;
  Object object;  // its box before `fields` apply; not finite where the entry has none
  double area = NAN;
  ShapeFields fields;
  bool has_mask = false;
  CocoMask mask;  // only where masks are used, or the box needs it
  std::vector<double> keypoints;
  bool is_runs = false;
  bool is_from_cvat = false;
};

// The tools that name themselves in `info`, and have habits of their own.
struct CocoWriter {
  bool is_label_studio = false;
  bool is_detectron2 = false;
  std::string box_mode;  // that the file gives for all of its boxes, if any
};

struct CocoVisitor {
  std::function<void(CocoImage)> image;
  std::function<void(CocoCategory)> category;
  std::function<void(CocoAnnotation)> annotation;
};

// InputError naming the file and the entry if it is not COCO JSON.
CocoWriter visit_coco_entries(const std::string& path, Draft& draft, const CocoVisitor& visitor);

}  // namespace frcnn
