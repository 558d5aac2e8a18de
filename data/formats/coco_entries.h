#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/dataset.h"

// The entries of a COCO file, one at a time and in the file's order. An absent id has an empty text.

namespace frcnn {

struct CocoImage {
  Id id;
  std::string file_name;
  ImageSize size;
};

struct CocoCategory {
  Id id;
  std::string name;
  std::string supercategory;
};

struct CocoAnnotation {
  Id id;
  Id image_id;
  Id category_id;
  Object object;  // without its label; not finite where the entry has no box
  bool from_polygon = false;
};

struct CocoVisitor {
  std::function<void(CocoImage)> image;
  std::function<void(CocoCategory)> category;
  std::function<void(CocoAnnotation)> annotation;
};

// InputError naming the file and the entry if it is not COCO JSON.
void visit_coco_entries(const std::string& path, std::vector<Problem>& problems, const CocoVisitor& visitor);

}  // namespace frcnn
