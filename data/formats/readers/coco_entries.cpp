#include "data/formats/readers/coco_entries.h"

#include <algorithm>
#include <map>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/support/bounds.h"
#include "data/formats/syntax/json_stream.h"
#include "data/formats/syntax/json_values.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {
namespace {

// A second pass over the entry, so that those with a plain box need not pay for their polygons.
CocoMask read_segmentation(json::object& entry) {
  CocoMask mask;
  entry.reset().value();
  for (json::field field : entry) {
    if (field.key() == "segmentation") mask = read_coco_mask(field.value());
  }
  return mask;
}

struct Outline {
  explicit Outline(const CocoMask& mask) {
    if (!mask.fault.empty()) throw InputError("{}", mask.fault);
    for (const std::vector<double>& polygon : mask.polygons)
      points.insert(points.end(), polygon.begin(), polygon.end());
    bounds = mask.is_runs ? mask_bounds(mask.runs, mask.size.size() == 2 ? mask.size.front() : 0)
                          : bounding_box(points);
  }

  std::vector<double> points;  // of its polygons; none for runs
  Object bounds;
};

// Whether a mask or a polygon shows a turned shape within `box`, which then is its bounds already.
bool is_drawn_rotated(const Outline& shape, const Object& box) {
  const auto is_near = [](double a, double b) { return std::abs(a - b) <= 1; };
  const Object& bounds = shape.bounds;
  if (!is_near(bounds.x, box.x) || !is_near(bounds.y, box.y) || !is_near(bounds.width, box.width) ||
      !is_near(bounds.height, box.height))
    return false;
  for (size_t at = 0; at + 1 < shape.points.size(); at += 2) {
    const double x = shape.points[at] - box.x;
    const double y = shape.points[at + 1] - box.y;
    if (!(is_near(x, 0) || is_near(x, box.width)) || !(is_near(y, 0) || is_near(y, box.height))) return true;
  }
  return shape.points.empty();
}

// Not unescaped: a flag or a number needs none of that, and other text may be malformed.
std::string_view as_written(json::value value) {
  const std::string_view token = trim(value.raw_json_token());
  if (token.size() >= 2 && token.starts_with('"')) return token.substr(1, token.size() - 2);
  return token == "null" ? std::string_view() : token;
}

// Of a list, or a list of lists. What is no number becomes NaN, since a model without keypoints must not stop
// at it.
std::vector<double> numbers_in(json::value list, int depth = 0) {
  std::vector<double> numbers;
  for (json::value item : list.get_array()) {
    if (is_list(item) && depth == 0) {
      std::ranges::copy(numbers_in(item, 1), std::back_inserter(numbers));
    } else {
      numbers.push_back(parse_double(as_written(item)).value_or(NAN));
    }
  }
  return numbers;
}

// COCO counts the ends of a limb from 1, and a few tools from 0. Limbs only serve drawings, so bad ones are
// dropped.
std::vector<int> limbs_of(const std::vector<double>& ends, int points) {
  const int first = std::ranges::count(ends, 0) > 0 ? 0 : 1;
  const auto is_point = [&](double end) { return end >= first && end < first + points; };
  std::vector<int> limbs;
  for (size_t end = 0; end + 1 < ends.size(); end += 2) {
    if (is_point(ends[end]) && is_point(ends[end + 1]))
      limbs.insert(limbs.end(),
                   {static_cast<int>(ends[end]) - first, static_cast<int>(ends[end + 1]) - first});
  }
  return limbs;
}

// Reads the entries of `annotations`, one at a time.
class AnnotationParser {
 public:
  AnnotationParser(const CocoWriter& writer, Draft& draft)
      : writer_(writer), unused_(draft.unused_fields), reads_masks_(draft.use.reads_masks()) {}

  CocoAnnotation parse(json::object entry) {
    CocoAnnotation annotation;
    std::string mode = writer_.box_mode;
    bbox_.clear();
    for (json::field field : entry) {
      const std::string_view key = field.unescaped_key();
      if (key == "id") {
        annotation.id.text = trim(field.value().raw_json_token());
      } else if (key == "image_id") {
        annotation.image_id = identifier(field.value(), key);
      } else if (key == "category_id") {
        annotation.category_id = identifier(field.value(), key);
      } else if (key == "bbox") {
        append_numbers(field.value(), key, bbox_);
      } else if (key == "segmentation") {
        annotation.is_runs = is_object(field.value());
        if (reads_masks_) annotation.mask = read_coco_mask(field.value());
        annotation.has_mask = reads_masks_ ? annotation.mask.is_given() : is_coco_mask(field.value());
      } else if (key == "keypoints" && is_list(field.value())) {
        annotation.keypoints = numbers_in(field.value());
      } else if (key == "area") {
        annotation.area = number(field.value(), key);
      } else if (key == "iscrowd") {
        annotation.fields.crowd |= flag(field.value(), key);
      } else if (key == "difficult") {
        annotation.fields.difficult |= flag(field.value(), key);
      } else if (is_box_mode_key(key)) {
        mode = plain_box_mode(field.value().raw_json_token());
      } else {
        read_other_field(key, field.value(), annotation);
      }
    }
    if (annotation.image_id.text.empty()) throw InputError("it has no 'image_id'");
    if (annotation.category_id.text.empty()) throw InputError("it has no 'category_id'");
    read_shape(entry, mode, annotation);
    return annotation;
  }

 private:
  void read_other_field(std::string_view key, json::value value, CocoAnnotation& annotation) {
    if ((key == "attributes" || key == "extra" || key == "metadata") && is_object(value)) {
      for (json::field field : value.get_object()) {
        const std::string_view name = field.unescaped_key();
        annotation.is_from_cvat |= name == "occluded";
        read_other_field(name, field.value(), annotation);
      }
    } else if (key == "attributes" && is_list(value)) {
      for (json::value item : value.get_array()) read_named_value(item, annotation);
    } else if (is_list(value) || is_object(value)) {
      count_unused(key, unused_);
    } else {
      annotation.fields.read(key, as_written(value), unused_);
    }
  }

  void read_named_value(json::value item, CocoAnnotation& annotation) {
    std::string_view name = "attributes";
    std::string_view text;
    if (!is_object(item)) return count_unused(as_written(item), unused_);
    for (json::field field : item.get_object()) {
      if (field.key() == "name") name = as_written(field.value());
      if (field.key() == "value") text = as_written(field.value());
    }
    annotation.fields.read(name, text, unused_);
  }

  Object box_of(const std::string& mode, ShapeFields& fields) const {
    const bool is_rotated = mode == "xywha" || (mode.empty() && bbox_.size() == 5 && writer_.is_detectron2);
    if (bbox_.size() != (is_rotated ? 5 : 4)) {
      throw InputError(
          "'bbox' has {} numbers, where x, y, width and height should stand{}", bbox_.size(),
          is_rotated ? " with an angle"
                     : (bbox_.size() == 5 ? "; for a centre, a size and degrees, add \"bbox_mode\": 4" : ""));
    }
    if (is_rotated) fields.degrees = -bbox_[4];  // detectron2 turns anticlockwise.
    if (is_rotated || mode == "cxcywh") return Object::from_centre(bbox_[0], bbox_[1], bbox_[2], bbox_[3]);
    if (mode == "xyxy") return Object::from_corners(bbox_[0], bbox_[1], bbox_[2], bbox_[3]);
    if (mode.empty() || mode == "xywh") return {bbox_[0], bbox_[1], bbox_[2], bbox_[3]};
    throw InputError(
        "its 'bbox_mode' or 'bbox_format' is '{}'; write the box in pixels, as x, y, width and height",
        excerpt(mode));
  }

  void read_shape(json::object& entry, const std::string& mode, CocoAnnotation& annotation) {
    Object& object = annotation.object;
    ShapeFields& fields = annotation.fields;
    object = bbox_.empty() ? Object{.x = NAN} : box_of(mode, fields);
    const bool has_box = !std::ranges::all_of(bbox_, [](double value) { return value == 0; });
    if (has_box && fields.degrees == 0) return;
    if (!reads_masks_) annotation.mask = read_segmentation(entry);
    const Outline shape(annotation.mask);
    if (!has_box && std::isfinite(shape.bounds.x)) object = shape.bounds;
    if (!has_box || (bbox_.size() == 4 && is_drawn_rotated(shape, object))) fields.degrees = 0;
    // What is drawn without the box's turn is only the box again.
    if (fields.degrees != 0) annotation.has_mask = false;
  }

  const CocoWriter& writer_;
  UnusedFields& unused_;
  bool reads_masks_;
  std::vector<double> bbox_;
};

std::vector<Id> identifiers(json::value value, std::string_view key) {
  std::vector<Id> ids;
  if (!is_list(value)) return ids;
  for (const json::value item : value.get_array()) ids.push_back(identifier(item, key));
  return ids;
}

CocoImage parse_image(json::object entry) {
  CocoImage image;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") image.id = identifier(field.value(), key);
    if (key == "width") image.size.width = annotated_side(number(field.value(), key));
    if (key == "height") image.size.height = annotated_side(number(field.value(), key));
    if (key == "neg_category_ids") image.absent = identifiers(field.value(), key);
    if (key == "not_exhaustive_category_ids") image.incomplete = identifiers(field.value(), key);
    if (key == "file_name" || ((key == "filename" || key == "coco_url") && image.file_name.empty())) {
      image.file_name = trim(scalar(field.value(), key).text);
    }
  }
  if (image.id.text.empty()) throw InputError("it has no 'id'");
  return image;
}

// A text, or an object with a `name`. Failing that, it is called by its index.
std::string keypoint_name(json::value value, size_t index) {
  if (!is_object(value))
    return is_list(value) ? std::to_string(index) : std::string(trim(scalar(value, "keypoints").text));
  std::string_view name;
  return value["name"].get_string().get(name) == simdjson::SUCCESS ? std::string(trim(name))
                                                                   : std::to_string(index);
}

CocoCategory parse_category(json::object entry, bool reads_keypoints) {
  CocoCategory category;
  std::vector<double> ends;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") category.id = identifier(field.value(), key);
    if (key == "name") category.name = trim(scalar(field.value(), key).text);
    if (reads_keypoints && key == "skeleton" && is_list(field.value())) ends = numbers_in(field.value());
    if (reads_keypoints && key == "keypoints" && is_list(field.value())) {
      std::vector<std::string>& names = category.skeleton.names;
      for (const json::value name : field.value().get_array())
        names.push_back(keypoint_name(name, names.size()));
    }
    if (key == "supercategory" && field.value().raw_json_token().starts_with('"')) {
      category.supercategory = trim(scalar(field.value(), key).text);
    }
  }
  if (category.id.text.empty()) throw InputError("it has no 'id'");

  category.skeleton.limbs = limbs_of(ends, category.skeleton.size());
  return category;
}

// At the top of the file, or in its `info`.
std::string box_mode_in(const std::string& key, std::string_view text) {
  if (is_box_mode_key(key)) return plain_box_mode(text);
  const simdjson::padded_string padded(key == "info" ? text : "");
  simdjson::dom::parser parser;
  simdjson::dom::object info;
  if (parser.parse(padded).get(info) != simdjson::SUCCESS) return {};
  for (const auto [name, value] : info) {
    if (is_box_mode_key(name)) return plain_box_mode(simdjson::minify(value));
  }
  return {};
}

}  // namespace

CocoWriter visit_coco_entries(const std::string& path, Draft& draft, const CocoVisitor& visitor) {
  json::parser parser;
  CocoWriter writer;
  AnnotationParser annotations(writer, draft);
  std::map<std::string, size_t> counts;
  const auto read_info = [&](const std::string& key, std::string_view text) {
    const std::string mode = box_mode_in(key, text);
    if (!mode.empty() && mode != "xywh" && counts.contains("annotations")) {
      throw InputError("{}: its bbox_format or bbox_mode, '{}', follows 'annotations'; move it before them",
                       path, excerpt(mode));
    }
    if (!mode.empty()) writer.box_mode = mode;
    if (key != "info") return;
    writer.is_label_studio = text.find("\"Label Studio\"") != text.npos;
    writer.is_detectron2 = text.find("for Detectron2") != text.npos;
  };
  stream_json_arrays(path, draft.texts, read_info, [&](const std::string& key, std::string& entries) {
    if (key != "images" && key != "annotations" && key != "categories") return;
    size_t& count = counts[key];
    if (!simdjson::validate_utf8(entries.data(), entries.size())) entries = draft.texts.decode(entries, path);
    entries.reserve(entries.size() + simdjson::SIMDJSON_PADDING);
    const auto parsed = [&](const auto& parse) {
      try {
        return parse();
      } catch (const InputError& error) {
        throw InputError("{}: entry {} of '{}': {}", path, count + 1, key, error.what());
      }
    };
    try {
      json::document document = parser.iterate(entries.data(), entries.size(), entries.capacity());
      for (const json::object entry : document.get_array()) {
        if (key == "annotations") {
          visitor.annotation(parsed([&] { return annotations.parse(entry); }));
        } else if (key == "images") {
          visitor.image(parsed([&] { return parse_image(entry); }));
        } else {
          visitor.category(
              parsed([&] { return parse_category(entry, draft.use.keypoints != ShapeUse::kNone); }));
        }
        ++count;
      }
    } catch (const simdjson::simdjson_error& error) {
      throw InputError("{}: is not valid COCO JSON from entry {} of '{}' on: {}", path, count + 1, key,
                       error.what());
    }
  });
  if (!counts.contains("images"))
    throw InputError("{}: has no list 'images', so it is not a COCO dataset", path);
  if (!counts.contains("annotations")) {
    draft.note(path, "no_annotations", "has no list 'annotations'; its images count as empty");
  }
  return writer;
}

}  // namespace frcnn
