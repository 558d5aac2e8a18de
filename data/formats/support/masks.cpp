#include "data/formats/support/masks.h"

#include <algorithm>
#include <cmath>
#include <numbers>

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

// Polygons that were shares of the image become pixels.
Segmentation settled(const Shape& shape, ImageSize size) {
  Segmentation mask = *shape.mask;
  if (mask.image.width > 0 && size.width > 0 && mask.image != size) {
    throw InputError("its runs are of a {}x{} image, and this one is {}x{}", mask.image.width,
                     mask.image.height, size.width, size.height);
  }
  for (Polygon& polygon : mask.polygons) {
    for (Point& at : polygon) require_near(at = shape.mask_axes.place(at));
  }
  if (size.width == 0) return mask;
  if (mask.image != size) mask.runs = mask.runs.within(whole_image(size));
  mask.image = size;
  return mask;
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

void add_part(Object& whole, const Object& part) {
  const Object both = bounding_box({whole.x, whole.y, whole.x + whole.width, whole.y + whole.height, part.x,
                                    part.y, part.x + part.width, part.y + part.height});
  whole = {both.x,      both.y,      both.width,      both.height, both.area,
           whole.label, whole.crowd, whole.difficult, whole.shape};
  if (mask_of(part.shape) == nullptr) return;
  Segmentation mask = mask_of(whole.shape) != nullptr ? *whole.shape->mask : Segmentation();
  const Segmentation& added = *part.shape->mask;
  mask.polygons.insert(mask.polygons.end(), added.polygons.begin(), added.polygons.end());
  mask.runs = union_of(mask.runs, added.runs);
  whole.shape = with_mask(whole.shape, std::move(mask));
}

void settle_masks(Draft& draft, DraftImage& image) {
  const ImageRecord& record = image.record;
  const bool has_size = record.size.height > 0 && record.size.width > 0;
  for (Object& object : image.record.objects) {
    if (mask_of(object.shape) == nullptr) continue;
    const auto note = [&, id = object.shape->mask->id](std::string_view fault) {
      const std::string name = id.empty() ? fmt::format("[{:g}, {:g}, {:g}, {:g}]", object.x, object.y,
                                                        object.width, object.height)
                                          : "annotation " + id;
      draft.note(image.source, kInvalidMask, "{} of {}: {}; only its box is learnt", name,
                 name_of(record.path), fault);
    };
    try {
      object.shape = with_mask(object.shape, settled(*object.shape, has_size ? record.size : ImageSize{}));
      // It stays, since pycocotools scores it too. The loader passes it over.
      if (!(intersection(bounds_of(*object.shape->mask), object.box()) > 0))
        note("its mask has no pixel in its box");
    } catch (const InputError& error) {
      note(error.what());
      object.shape = nullptr;
    }
  }
}

}  // namespace frcnn
