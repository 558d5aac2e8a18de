#include "data/formats/support/masks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/dataset/corners.h"
#include "data/files/paths.h"
#include "data/formats/support/bounds.h"

namespace frcnn {
namespace {

Box bounds_of(const Segmentation& mask) {
  const PixelBox& of_runs = mask.runs.bounds();
  Box bounds{HUGE_VALF, HUGE_VALF, -HUGE_VALF, -HUGE_VALF};
  const auto add = [&](double x, double y) {
    bounds = {std::min<float>(bounds.x1, x), std::min<float>(bounds.y1, y), std::max<float>(bounds.x2, x),
              std::max<float>(bounds.y2, y)};
  };
  if (mask.runs.area() > 0) {
    add(of_runs.x1, of_runs.y1);
    add(of_runs.x2, of_runs.y2);
  }
  for (const Polygon& polygon : mask.polygons) {
    for (const Point at : polygon) add(at.x, at.y);
  }
  return bounds;
}

void require_near(Point at) {
  if (!(std::abs(at.x) <= kFarthestCorner && std::abs(at.y) <= kFarthestCorner))
    throw InputError("its polygon has a corner at ({:g}, {:g})", at.x, at.y);
}

// Polygons that are shares of the image become pixels. Some converters leave them so beside boxes in pixels.
Segmentation settled(const Object& object, ImageSize size) {
  constexpr float kLargestShare = 1.5F;
  Segmentation mask = *object.shape->mask;
  Axes axes = object.shape->mask_axes;
  const Box written = bounds_of(mask);
  if (std::max(written.x2, written.y2) <= kLargestShare &&
      std::max(object.width, object.height) > 2 * kLargestShare)
    axes = {{0, 0}, {1.0 * size.width, 0}, {0, 1.0 * size.height}};
  if (mask.image.width > 0 && size.width > 0 && mask.image != size) {
    throw InputError("its runs are of a {}x{} image, and this one is {}x{}", mask.image.width,
                     mask.image.height, size.width, size.height);
  }
  for (Polygon& polygon : mask.polygons) {
    for (Point& at : polygon) require_near(at = axes.place(at));
  }
  if (size.width > 0 && mask.image != size) {
    mask.runs = mask.runs.within(whole_image(size));
    mask.image = size;
  }
  if (!(intersection(bounds_of(mask), object.box()) > 0))
    throw InputError("its mask has no pixel in its box");
  return mask;
}

void add_part(Object& whole, const Object& part) {
  const Object both = bounding_box({whole.x, whole.y, whole.x + whole.width, whole.y + whole.height, part.x,
                                    part.y, part.x + part.width, part.y + part.height});
  whole = {both.x,      both.y,      both.width,      both.height, both.area,
           whole.label, whole.crowd, whole.difficult, whole.shape};
  if (has_corners(whole.shape)) {
    const Box box = part.box();
    std::vector<Point> corners = has_corners(part.shape) ? part.shape->corners : corners_of(box);
    corners.insert(corners.end(), whole.shape->corners.begin(), whole.shape->corners.end());
    Shape shape = *whole.shape;
    shape.corners = std::move(corners);
    whole.shape = shared_shape(std::move(shape));
  }
  if (mask_of(part.shape) == nullptr) return;
  Segmentation mask = mask_of(whole.shape) != nullptr ? *whole.shape->mask : Segmentation();
  const Segmentation& added = *part.shape->mask;
  mask.polygons.insert(mask.polygons.end(), added.polygons.begin(), added.polygons.end());
  mask.runs = union_of(mask.runs, added.runs);
  whole.shape = with_mask(whole.shape, std::move(mask));
}

void drop_mask(Draft& draft, const DraftImage& image, Object& object, std::string_view fault) {
  const std::string& id = object.shape->mask->id;
  const std::string name =
      id.empty() ? fmt::format("[{:g}, {:g}, {:g}, {:g}]", object.x, object.y, object.width, object.height)
                 : "annotation " + id;
  const std::string_view file = name_of(image.record.path);
  draft.note(image.source, kInvalidMask, "{}{}{}: {}; only its box is learnt", name,
             file.empty() ? "" : " of ", file, fault);
  Shape rest = *object.shape;
  rest.mask = nullptr;
  object.shape = shared_shape(std::move(rest));
}

}  // namespace

Polygon polygon_of(std::span<const double> values) {
  if (values.size() % 2 != 0)
    throw InputError("its polygon has {} numbers, which are not pairs of x and y", values.size());
  Polygon polygon(values.size() / 2);
  for (size_t corner = 0; corner < polygon.size(); ++corner)
    require_near(polygon[corner] = {values[2 * corner], values[2 * corner + 1]});
  return polygon;
}

Polygon ellipse_in(const Object& box, double radians) {
  // With so many corners, no side is a twentieth of a pixel inside the curve.
  const double radius = std::clamp(std::max(box.width, box.height) / 2, 1.0, 1e4);
  Polygon polygon(4 * static_cast<size_t>(std::ceil(2.5 * std::sqrt(radius))));
  for (size_t corner = 0; corner < polygon.size(); ++corner) {
    const double angle =
        2 * std::numbers::pi * static_cast<double>(corner) / static_cast<double>(polygon.size());
    const double x = box.width / 2 * std::cos(angle), y = box.height / 2 * std::sin(angle);
    polygon[corner] = {box.x + box.width / 2 + x * std::cos(radians) - y * std::sin(radians),
                       box.y + box.height / 2 + x * std::sin(radians) + y * std::cos(radians)};
  }
  return polygon;
}

bool ShapeGroups::join_last(std::vector<Object>& objects, const std::string& group, bool has_broken_mask) {
  const auto [entry, is_new] = groups_.try_emplace({objects.back().label, group}, Group{objects.size() - 1});
  Group& own = entry->second;
  own.has_broken_mask |= has_broken_mask;
  own.has_plain_box |= mask_of(objects.back().shape) == nullptr;
  if (is_new) return false;
  add_part(objects[own.object], objects.back());
  objects.pop_back();
  return true;
}

void ShapeGroups::finish(Draft& draft, DraftImage& image) const {
  constexpr float kOwnBoxIou = 0.5F;  // from which a box in the group is that of its masks
  for (const auto& [key, group] : groups_) {
    Object& object = image.record.objects[group.object];
    const Segmentation* mask = mask_of(object.shape);
    if (mask == nullptr || !group.has_plain_box) continue;
    if (group.has_broken_mask || iou(bounds_of(*mask), object.box()) < kOwnBoxIou)
      drop_mask(draft, image, object, fmt::format("a part of group {} has no mask", excerpt(key.second)));
  }
}

void settle_masks(Draft& draft, DraftImage& image) {
  const ImageSize size =
      std::min(image.record.size.height, image.record.size.width) > 0 ? image.record.size : ImageSize{};
  for (Object& object : image.record.objects) {
    if (mask_of(object.shape) == nullptr) continue;
    try {
      object.shape = with_mask(object.shape, settled(object, size));
    } catch (const InputError& error) {
      drop_mask(draft, image, object, error.what());
    }
  }
}

}  // namespace frcnn
