#pragma once

#include <map>
#include <string>
#include <vector>

namespace frcnn {

constexpr int kMaxKeypoints = 1000;

// The keypoints of a dataset or a model. Classes with different points share one list, in which a name stands
// once. Every object with keypoints has one for each name.
struct Skeleton {
  std::vector<std::string> names;  // Points without a name are called 0, 1, 2 and so on.
  std::vector<int> limbs;          // two indices into `names` for each line of a drawing
  std::vector<int> flip;           // for each point, the one that it becomes in a mirror; empty if not known
  std::vector<double> sigmas;      // for each point, its tolerance in OKS; empty for `oks_sigmas`' defaults
  // Only in a model: by name, the classes that lack some points, with the indices of those that they have.
  std::map<std::string, std::vector<int>> classes;

  int size() const { return static_cast<int>(names.size()); }
  std::vector<int> points_of(const std::string& class_name) const;
  std::vector<int> points_lacked_by(const std::string& class_name) const;
  void validate() const;
};

// What a model's detections have beside their boxes.
struct ShapeKinds {
  bool masks = false;
  bool rotated = false;
  Skeleton skeleton;  // without names if there are no keypoints

  bool keypoints() const { return skeleton.size() > 0; }
};

Skeleton coco_person_skeleton();
Skeleton numbered_skeleton(int points);
Skeleton assumed_skeleton(int points);  // for weights that do not name their keypoints: one of those two

// The skeleton's own, or else COCO's for COCO's 17 names in any order, and 0.05 for other points.
std::vector<double> oks_sigmas(const Skeleton& skeleton);

// What `flip` must be, going by words such as left and right. Empty if the names do not tell.
std::vector<int> flip_by_names(const std::vector<std::string>& names);

}  // namespace frcnn
