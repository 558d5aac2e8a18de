#include "data/formats/readers/labelme_shapes.h"

#include <opencv2/core.hpp>
#include <openssl/evp.h>

#include <cmath>
#include <set>

#include "data/files/limits.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/masks.h"
#include "data/formats/support/points.h"
#include "data/images/decoders.h"
#include "data/images/mask_pixels.h"

namespace frcnn {
namespace {

std::vector<double> parse_points(json::value value) {
  std::vector<double> points;
  for (json::value point : value.get_array()) {
    const size_t before = points.size();
    if (is_list(point)) {
      for (const json::value item : point.get_array()) points.push_back(number(item, "points"));
    }
    if (points.size() != before + 2) throw InputError("'points' should be pairs of x and y");
  }
  return points;
}

void read_field(std::string_view key, json::value value, LabelmeShape& shape, UnusedFields& unused) {
  if (is_list(value) || is_object(value)) return count_unused(key, unused);
  shape.fields.read(key, scalar(value, key).text, unused);
}

// A circle is its centre and a point on it. The others are their corners, in any order.
Object bounds_of(const LabelmeShape& shape) {
  const std::vector<double>& points = shape.points;
  if (shape.type != "circle") return bounding_box(points);
  if (points.size() != 4) return {.x = NAN};
  const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
  return {points[0] - radius, points[1] - radius, 2 * radius, 2 * radius};
}

bool has_mask(const LabelmeShape& shape) {
  return shape.fields.degrees == 0 &&
         (shape.type == "polygon" || shape.type == "circle" || shape.type == "mask");
}

Segmentation read_mask(const LabelmeShape& shape, const Object& box) {
  if (shape.type != "mask")
    return {.polygons = {shape.type == "circle" ? ellipse_in(box) : polygon_of(shape.points)}};
  const std::optional<std::string> png = from_base64(shape.mask);
  if (!png || image_format_of(*png) != ImageFormat::kPng)
    throw InputError("its 'mask' is not a PNG in Base64");
  if (std::max(std::abs(box.x), std::abs(box.y)) > kMaxImageSide)
    throw InputError("its mask lies in no image");
  cv::Mat grey;
  cv::extractChannel(decode_png(*png, std::nullopt, "its 'mask'"), grey, 0);
  return {.runs = mask_of_bitmap(grey != 0, {static_cast<int>(box.x), static_cast<int>(box.y)})};
}

}  // namespace

LabelmeShape parse_labelme_shape(json::object entry, UnusedFields& unused) {
  // For display, or in the points already.
  static const std::set<std::string_view> kPassedOver{"description", "line_color",  "fill_color",
                                                      "direction",   "kie_linking", "other_data"};
  LabelmeShape shape;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    json::value value = field.value();
    if (key == "label") {
      shape.label = trim(scalar(value, key).text);
    } else if (key == "shape_type") {
      if (const std::string_view type = trim(scalar(value, key).text); !type.empty())
        shape.type = lower_case(type);
    } else if (key == "group_id") {
      shape.group = identifier(value, key).text;
    } else if (key == "mask") {
      if (!is_list(value) && !is_object(value)) shape.mask = scalar(value, key).text;
    } else if (key == "points") {
      shape.points = parse_points(value);
    } else if (key == "flags" || key == "attributes") {
      if (!is_object(value)) continue;
      for (json::field flag : value.get_object()) {
        const std::string_view name = flag.unescaped_key();
        read_field(name, flag.value(), shape, unused);
      }
    } else if (!kPassedOver.contains(key)) {
      read_field(key, value, shape, unused);
    }
  }
  if (shape.label.empty()) throw InputError("it has no 'label'");
  return shape;
}

void add_labelme_shapes(Draft& draft, DraftImage& image, const std::vector<LabelmeShape>& shapes) {
  static const std::set<std::string_view> kWithArea{"rectangle", "polygon",  "circle",
                                                    "mask",      "rotation", "oriented_rectangle"};
  std::vector<Object>& objects = image.record.objects;
  ShapeGroups groups;
  ShapeCounts counts;
  size_t parts = 0;
  for (size_t number = 0; const LabelmeShape& shape : shapes) {
    const auto where = [place = ++number] { return fmt::format("shape {}", place); };
    if (shape.label == "_background_") continue;
    if (!kWithArea.contains(shape.type)) {
      draft.note(image.source, "unsupported_shape", "{}: a {} has no box; dropped", where(),
                 excerpt(shape.type));
      continue;
    }
    Object box = bounds_of(shape);
    if (!draft.apply(shape.fields, box, counts) || !draft.admits(box, number, image.source, where)) continue;
    if (shape.type == "rotation" || shape.type == "oriented_rectangle") {
      ++counts.reshaped;
      draft.add_corners(box, points_of_pairs(shape.points));
    }
    if (has_mask(shape)) draft.add_mask(box, image.source, where, [&] { return read_mask(shape, box); });
    box.label = shape.label == "__ignore__" ? kOfAnyClass : draft.label_of(shape.label, image.source);
    objects.push_back(box);
    if (!shape.group.empty() &&
        groups.join_last(objects, shape.group, has_mask(shape) && mask_of(box.shape) == nullptr))
      ++parts;
  }
  groups.finish(draft, image);
  draft.note_shapes(image.source, counts);
  if (parts > 0) {
    draft.note(image.source, "grouped_shapes",
               "{} shapes have the label and group_id of another, and are read as parts of one object",
               parts);
  }
}

std::optional<std::string> from_base64(const std::string& text) {
  std::string bytes(text.size(), '\0');
  const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> decoder(EVP_ENCODE_CTX_new(),
                                                                                EVP_ENCODE_CTX_free);
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int count = 0, last = 0;
  EVP_DecodeInit(decoder.get());
  if (EVP_DecodeUpdate(decoder.get(), out, &count, reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(decoder.get(), out + count, &last) < 0) {
    return std::nullopt;
  }
  bytes.resize(count + last);
  return bytes;
}

}  // namespace frcnn
