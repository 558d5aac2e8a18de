#include "data/formats/readers/cvat_skeleton.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "data/dataset/keypoints.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/points.h"

namespace frcnn {
namespace {

// So that one point, or points in a line, have a box.
constexpr double kLeastSide = 8;
constexpr double kLeastSideShare = 0.25;

// A label's <svg> holds a <circle> for each point and a <line> for each limb, as text.
std::vector<int> limbs_in(std::string_view svg, const std::vector<std::string>& names) {
  pugi::xml_document drawing;
  drawing.load_buffer(svg.data(), svg.size(), pugi::parse_default | pugi::parse_fragment);
  std::map<std::string_view, int> points;
  for (const pugi::xml_node circle : drawing.children("circle")) {
    const auto named = std::ranges::find(names, circle.attribute("data-label-name").value());
    if (named != names.end())
      points[circle.attribute("data-node-id").value()] = static_cast<int>(named - names.begin());
  }
  std::vector<int> limbs;
  for (const pugi::xml_node line : drawing.children("line")) {
    const auto from = points.find(line.attribute("data-node-from").value());
    const auto to = points.find(line.attribute("data-node-to").value());
    if (from != points.end() && to != points.end()) limbs.insert(limbs.end(), {from->second, to->second});
  }
  return limbs;
}

Object box_around(const std::vector<double>& points) {
  const Object tight = bounding_box(points);
  const double least = std::max(kLeastSide, kLeastSideShare * std::max(tight.width, tight.height));
  return rotated_bounds(Object::from_centre(tight.x + tight.width / 2, tight.y + tight.height / 2,
                                            std::max(tight.width, least), std::max(tight.height, least)),
                        0);
}

// Of those that hold equally many points, the smallest.
Object* find_owner(std::vector<Object>& objects, const std::vector<size_t>& group,
                   const std::vector<Point>& points) {
  Object* owner = nullptr;
  std::pair<int64_t, double> best{-1, 0};
  for (const size_t index : group) {
    Object& object = objects.at(index);
    const auto holds = [&](Point at) {
      return at.x >= object.x && at.x <= object.x + object.width && at.y >= object.y &&
             at.y <= object.y + object.height;
    };
    const std::pair<int64_t, double> merit{std::ranges::count_if(points, holds), -object.area};
    if (is_pose(object.shape) || merit <= best) continue;
    owner = &object;
    best = merit;
  }
  return owner;
}

}  // namespace

CvatSkeletons::CvatSkeletons(Draft& draft, XmlFile& xml, const std::string& path)
    : draft_(draft), xml_(xml), path_(path) {
  for (const pugi::xml_node owner : xml.root().child("meta").children()) {
    std::map<std::string_view, Skeleton> by_parent;
    const auto labels = owner.child("labels").children("label");
    for (const pugi::xml_node label : labels)
      by_parent[child_text(label, "parent")].names.emplace_back(child_text(label, "name"));
    for (const pugi::xml_node label : labels) {
      if (child_text(label, "type") != "skeleton") continue;
      Skeleton& skeleton = by_parent[child_text(label, "name")];
      skeleton.limbs = limbs_in(child_text(label, "svg"), skeleton.names);
      merge_skeleton(draft.skeleton, skeleton);
    }
  }
}

void CvatSkeletons::read(DraftImage& image, pugi::xml_node skeleton, std::string_view label,
                         const std::vector<size_t>& group) {
  const auto where = [&] { return xml_.where(skeleton); };
  std::vector<double> values, labelled;
  for (const pugi::xml_node point : skeleton.children("points")) {
    const std::vector<std::string> place = split(point.attribute("points").value(), ',');
    if (place.size() != 2)
      throw InputError("{}: {}: a skeleton's point is not one x and y", path_, xml_.where(point));
    const size_t index =
        merge_skeleton(draft_.skeleton, {.names = {std::string(trim(point.attribute("label").value()))}})
            .front();
    values.resize(std::max(values.size(), 3 * (index + 1)));
    if (xml_.flag(point.attribute("outside").value(), point)) continue;
    for (size_t axis = 0; axis < 2; ++axis)
      labelled.push_back(values[3 * index + axis] = xml_.number(place[axis], point));
    values[3 * index + 2] = xml_.flag(point.attribute("occluded").value(), point) ? 1 : 2;
  }
  if (labelled.empty()) return;
  Object* owner = find_owner(image.record.objects, group, points_of_pairs(labelled));
  if (owner == nullptr) {
    Object object = box_around(labelled);
    object.label = draft_.label_of(label, path_);
    if (!draft_.add_object(image, object, where)) return;
    owner = &image.record.objects.back();
  }
  draft_.add_keypoints(*owner, path_, where, [&] { return values; });
}

}  // namespace frcnn
