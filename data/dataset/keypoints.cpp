#include "data/dataset/keypoints.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/error.h"

namespace frcnn {
namespace {

int index_of(const std::string& name, const std::vector<std::string>& names) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? -1 : static_cast<int>(found - names.begin());
}

// Of a list with a value for each point. It is given up if a point is left without one.
template <typename T>
void merge_values(std::vector<T>& all, int count, const std::vector<T>& part,
                  const std::vector<int>& places) {
  all.resize(count, -1);
  for (size_t point = 0; point < part.size(); ++point) {
    if (places[point] >= 0) all[places[point]] = part[point];
  }
  if (std::ranges::count(all, -1) > 0) all.clear();
}

void merge_details(Skeleton& all, const Skeleton& part, const std::vector<int>& places) {
  std::set<std::pair<int, int>> limbs;
  for (size_t end = 0; end < all.limbs.size() && !part.limbs.empty(); end += 2)
    limbs.emplace(all.limbs[end], all.limbs[end + 1]);
  for (size_t end = 0; end < part.limbs.size(); end += 2) {
    const int from = places[part.limbs[end]], to = places[part.limbs[end + 1]];
    if (std::min(from, to) >= 0 && limbs.emplace(from, to).second)
      all.limbs.insert(all.limbs.end(), {from, to});
  }
  std::vector<int> flip = part.flip;
  for (int& partner : flip) partner = places[partner];
  merge_values(all.flip, all.size(), flip, places);
  merge_values(all.sigmas, all.size(), part.sigmas, places);
  // The parts may pair a point differently.
  for (int point = 0; point < std::ssize(all.flip); ++point) {
    if (all.flip[all.flip[point]] != point) all.flip.clear();
  }
}

std::map<int, std::set<int>> labelled_by_class(const Split& split) {
  std::map<int, std::set<int>> labelled;
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) {
      std::set<int>& points = labelled[object.label];
      for (int point = 0; object.shape && point < std::ssize(object.shape->keypoints); ++point) {
        if (object.shape->keypoints[point].score > 0) points.insert(point);
      }
    }
  }
  return labelled;
}

}  // namespace

bool is_pose(const SharedShape& shape) {
  return shape &&
         std::ranges::any_of(shape->keypoints, [](const Keypoint& point) { return point.score > 0; });
}

std::vector<int> merge_skeleton(Skeleton& all, const Skeleton& part) {
  std::vector<std::string> added;
  std::vector<int> places;
  std::set<std::string> seen;
  for (std::string name : part.names) {
    while (!seen.insert(name).second) name += '\'';
    const int known = index_of(name, all.names);
    places.push_back(known >= 0 ? known : all.size() + static_cast<int>(added.size()));
    if (known < 0) added.push_back(name);
    if (places.back() >= kMaxKeypoints) throw InputError("is past the limit of {} keypoints", kMaxKeypoints);
  }
  all.names.insert(all.names.end(), added.begin(), added.end());
  merge_details(all, part, places);
  return places;
}

void move_keypoints(Object& object, const std::vector<int>& places, int count) {
  if (!object.shape || object.shape->keypoints.empty()) return;
  auto moved = std::make_shared<Shape>(*object.shape);
  moved->keypoints.assign(count, {});
  for (size_t point = 0; point < object.shape->keypoints.size(); ++point) {
    if (places.at(point) >= 0) moved->keypoints[places[point]] = object.shape->keypoints[point];
  }
  object.shape = std::move(moved);
}

void move_keypoints(Dataset& dataset, const std::vector<int>& places, int count) {
  for (Split& split : dataset.splits) {
    for (ImageRecord& image : split.images) {
      for (Object& object : image.objects) move_keypoints(object, places, count);
    }
  }
}

bool are_numbers(const std::vector<std::string>& names) { return std::ranges::all_of(names, is_digits); }

std::set<int> labelled_keypoints(const Dataset& dataset) {
  std::set<int> points;
  for (const Split& split : dataset.splits) {
    for (const auto& [label, own] : labelled_by_class(split)) points.insert(own.begin(), own.end());
  }
  return points;
}

std::vector<int> match_keypoints(const std::vector<std::string>& names,
                                 const std::vector<std::string>& others) {
  std::vector<int> places(names.size());
  std::ranges::transform(names, places.begin(),
                         [&](const std::string& name) { return index_of(name, others); });
  if (std::ranges::count(places, -1) > 0 && names.size() == others.size() &&
      (are_numbers(names) || are_numbers(others)))
    std::iota(places.begin(), places.end(), 0);
  return places;
}

void order_keypoints(Dataset& dataset, const std::vector<std::string>& names) {
  Skeleton& own = dataset.skeleton;
  if (own.names.empty() || own.names == names) return;
  const std::vector<int> places = match_keypoints(own.names, names);
  if (std::ranges::max(places) < 0) {
    throw InputError("the dataset's {} keypoints ({}) are none of the {} of model.skeleton.names ({})",
                     own.size(), printable(list_some(own.names)), names.size(), printable(list_some(names)));
  }
  std::vector<std::string> dropped;
  for (const int point : labelled_keypoints(dataset)) {
    if (places[point] < 0) dropped.push_back(own.names[point]);
  }
  if (!dropped.empty()) {
    dataset.problems.push_back(
        {"model.skeleton.names", "unmatched_keypoints",
         fmt::format("has {}, so the dataset's {} are not used", list_some(names), list_some(dropped))});
  }
  Skeleton ordered{.names = names};
  merge_details(ordered, own, places);
  move_keypoints(dataset, places, ordered.size());
  own = std::move(ordered);
  dataset.keypoints_of_files = places;
}

Skeleton skeleton_of_class(const Skeleton& skeleton, const std::string& class_name) {
  Skeleton own;
  std::vector<int> places(skeleton.names.size(), -1);
  for (const int point : skeleton.points_of(class_name)) {
    places[point] = own.size();
    own.names.push_back(skeleton.names[point]);
  }
  merge_details(own, skeleton, places);
  return own;
}

std::map<std::string, std::vector<int>> keypoints_by_class(const Dataset& dataset, const Split& split) {
  std::map<std::string, std::vector<int>> classes;
  for (const auto& [label, points] : labelled_by_class(split)) {
    if (std::ssize(points) < dataset.skeleton.size())
      classes[dataset.classes[label].name] = {points.begin(), points.end()};
  }
  return classes;
}

}  // namespace frcnn
