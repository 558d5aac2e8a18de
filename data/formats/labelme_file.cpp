#include "data/formats/labelme_file.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "data/files/limits.h"
#include "data/formats/coco_values.h"
#include "data/formats/shapes.h"

namespace frcnn {
namespace {

namespace json = coco::json;

struct Shape {
  std::string label;
  std::string type = "polygon";  // as in the files from before there were others
  std::string group;
  std::vector<double> points;  // x, y, x, y, ...
  ShapeFields fields;
};

std::vector<double> parse_points(json::value value) {
  std::vector<double> points;
  for (json::value point : value.get_array()) {
    const size_t before = points.size();
    if (coco::is_list(point)) {
      for (const json::value number : point.get_array()) points.push_back(coco::number(number, "points"));
    }
    if (points.size() != before + 2) throw InputError("'points' should be pairs of x and y");
  }
  return points;
}

void read_field(std::string_view key, json::value value, Shape& shape, UnusedFields& unused) {
  if (coco::is_list(value) || coco::is_object(value)) return count_unused(key, unused);
  shape.fields.read(key, coco::scalar(value, key).text, unused);
}

Shape parse_shape(json::object entry, UnusedFields& unused) {
  // For display, or in the points already.
  static const std::set<std::string_view> kPassedOver{"description", "line_color",  "fill_color", "mask",
                                                      "direction",   "kie_linking", "other_data"};
  Shape shape;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    json::value value = field.value();
    if (key == "label") {
      shape.label = trim(coco::scalar(value, key).text);
    } else if (key == "shape_type") {
      if (const std::string_view type = trim(coco::scalar(value, key).text); !type.empty())
        shape.type = lower_case(type);
    } else if (key == "group_id") {
      shape.group = coco::identifier(value, key).text;
    } else if (key == "points") {
      shape.points = parse_points(value);
    } else if (key == "flags" || key == "attributes") {
      if (!coco::is_object(value)) continue;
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

// A circle is its centre and a point on it. The others are their corners, in any order.
Object bounds_of(const Shape& shape) {
  const std::vector<double>& points = shape.points;
  if (shape.type != "circle") return bounding_box(points);
  if (points.size() != 4) return {.x = NAN};
  const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
  return {points[0] - radius, points[1] - radius, 2 * radius, 2 * radius};
}

// Shapes of one label and one group_id are the parts of one object.
void add_shapes(Draft& draft, DraftImage& image, const std::vector<Shape>& shapes) {
  static const std::set<std::string_view> kWithArea{"rectangle", "polygon",  "circle",
                                                    "mask",      "rotation", "oriented_rectangle"};
  std::vector<Object>& objects = image.record.objects;
  std::map<std::pair<int, std::string>, size_t> groups;
  ShapeCounts counts;
  size_t parts = 0;
  for (size_t number = 0; const Shape& shape : shapes) {
    const auto where = [place = ++number] { return fmt::format("shape {}", place); };
    if (shape.label == "_background_") continue;
    if (!kWithArea.contains(shape.type)) {
      draft.note(image.source, "unsupported_shape", "{}: a {} has no box; dropped", where(),
                 excerpt(shape.type));
      continue;
    }
    Object box = bounds_of(shape);
    if (!draft.apply(shape.fields, box, counts) || !draft.admits(box, number, image.source, where)) continue;
    counts.reshaped += shape.type == "rectangle" ? 0 : 1;
    box.label = shape.label == "__ignore__" ? kOfAnyClass : draft.label_of(shape.label, image.source);
    if (shape.group.empty() || groups.try_emplace({box.label, shape.group}, objects.size()).second) {
      objects.push_back(box);
      continue;
    }
    Object& whole = objects[groups.at({box.label, shape.group})];
    const Object both = bounding_box({whole.x, whole.y, whole.x + whole.width, whole.y + whole.height, box.x,
                                      box.y, box.x + box.width, box.y + box.height});
    whole = {both.x, both.y, both.width, both.height, both.area, whole.label, whole.crowd, whole.difficult};
    ++parts;
  }
  draft.note_shapes(image.source, counts);
  if (parts > 0) {
    draft.note(image.source, "shape_as_box",
               "{} shapes have the label and group_id of another, and are read as parts of one object",
               parts);
  }
}

}  // namespace

LabelmeImage read_labelme_file(Draft& draft, DraftImage& image) {
  const std::string& path = image.source;
  std::string text = draft.texts.read(path, kMaxWholeTextBytes);
  if (trim(text).empty()) throw InputError("{}: is empty", path);
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  LabelmeImage about;
  std::vector<Shape> shapes;
  std::set<std::string_view> keys;
  bool is_in_shapes = false;
  const auto place = [&] { return is_in_shapes ? fmt::format("shape {}: ", shapes.size() + 1) : ""; };
  try {
    json::parser parser;
    json::document document = parser.iterate(text.data(), text.size(), text.capacity());
    for (json::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      if (!keys.insert(key).second) throw InputError("'{}' is given twice; keep one", excerpt(key));
      if (key == "imagePath") about.path = trim(coco::scalar(field.value(), key).text);
      if (key == "imageData") about.data = coco::scalar(field.value(), key).text;
      if (key == "imageWidth") image.record.size.width = annotated_side(coco::number(field.value(), key));
      if (key == "imageHeight") image.record.size.height = annotated_side(coco::number(field.value(), key));
      if (key != "shapes") continue;
      is_in_shapes = true;
      for (const json::object entry : field.value().get_array()) {
        if (shapes.size() == kMaxBoxesPerImage)
          throw InputError("is past the limit of {} boxes an image", kMaxBoxesPerImage);
        shapes.push_back(parse_shape(entry, draft.unused_fields));
      }
      is_in_shapes = false;
    }
    if (!keys.contains("shapes")) throw InputError("has no list 'shapes', so it is not a labelme file");
    if (document.current_location().error() == simdjson::SUCCESS) throw InputError("goes on after its end");
  } catch (const simdjson::simdjson_error& error) {
    throw InputError("{}: {}is not valid labelme JSON: {}", path, place(), error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}{}", path, place(), error.what());
  }
  add_shapes(draft, image, shapes);
  return about;
}

}  // namespace frcnn
