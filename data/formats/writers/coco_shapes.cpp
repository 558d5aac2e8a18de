#include "data/formats/writers/coco_shapes.h"

#include "data/dataset/corners.h"
#include "data/dataset/keypoints.h"

namespace frcnn {

using Json = nlohmann::ordered_json;

void add_skeleton(Json& category, const Skeleton& skeleton, const std::string& class_name) {
  const Skeleton own = skeleton_of_class(skeleton, class_name);
  if (own.names.empty()) return;
  category["keypoints"] = own.names;
  Json& limbs = category["skeleton"] = Json::array();
  for (size_t end = 0; end < own.limbs.size(); end += 2)
    limbs.push_back({own.limbs[end] + 1, own.limbs[end + 1] + 1});
}

void add_points(Json& annotation, const Object& object, const Skeleton& skeleton,
                const std::string& class_name) {
  const Segmentation* mask = mask_of(object.shape);
  if (has_corners(object.shape) && (mask == nullptr || (mask->polygons.empty() && mask->runs.area() == 0))) {
    Json& polygon = (annotation["segmentation"] = Json::array()).emplace_back();
    for (const Point corner : object.shape->corners) {
      polygon.push_back(corner.x);
      polygon.push_back(corner.y);
    }
  }
  int labelled = 0;
  for (const int point : skeleton.points_of(class_name)) {
    const auto [at, visibility] =
        object.shape && !object.shape->keypoints.empty() ? object.shape->keypoints[point] : Keypoint{};
    for (const Json& value : {Json(at.x), Json(at.y), Json(static_cast<int>(visibility))})
      annotation["keypoints"].push_back(value);
    annotation["num_keypoints"] = labelled += visibility > 0 ? 1 : 0;
  }
}

}  // namespace frcnn
