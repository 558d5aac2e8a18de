#pragma once

#include <nlohmann/json.hpp>

#include "data/dataset/dataset.h"

// Keypoints and rotated boxes as COCO's fields.
namespace frcnn {

// Gives a category `keypoints` and `skeleton`, unless its class has no points.
void add_skeleton(nlohmann::ordered_json& category, const Skeleton& skeleton, const std::string& class_name);

// Gives an annotation those points. Without a mask, its rotated box becomes its polygon.
void add_points(nlohmann::ordered_json& annotation, const Object& object, const Skeleton& skeleton,
                const std::string& class_name);

}  // namespace frcnn
