#include "data/formats/coco_annotation.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/shapes.h"
#include "data/formats/text_file.h"

namespace frcnn::coco {
namespace {

struct Segmentation {
  std::vector<double> points;  // of its polygons; none for a mask
  Object bounds{.x = NAN};
};

Object read_mask(json::object mask) {
  std::vector<double> size;
  std::vector<double> runs;
  for (json::field field : mask) {
    const std::string_view key = field.unescaped_key();
    if (key == "size") append_numbers(field.value(), key, size);
    if (key != "counts") continue;
    if (is_list(field.value())) {
      append_numbers(field.value(), key, runs);
    } else {
      runs = unpack_runs(scalar(field.value(), key).text);
    }
  }
  return mask_bounds(runs, size.size() == 2 ? size.front() : 0);
}

// A second pass over the entry, so that the many that have a plain box never pay for their polygons.
Segmentation read_segmentation(json::object& entry) {
  Segmentation shape;
  entry.reset().value();
  for (json::field field : entry) {
    if (field.key() != "segmentation") continue;
    if (is_object(field.value())) {
      shape.bounds = read_mask(field.value().get_object());
    } else {
      append_numbers(field.value(), "segmentation", shape.points);
      shape.bounds = bounding_box(shape.points);
    }
  }
  return shape;
}

// Whether a mask or a polygon shows a turned shape within `box`, which then is its bounds already.
bool is_drawn_turned(const Segmentation& shape, const Object& box) {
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

}  // namespace

void AnnotationParser::read_other_field(std::string_view key, json::value value, CocoAnnotation& annotation) {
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

void AnnotationParser::read_named_value(json::value item, CocoAnnotation& annotation) {
  std::string_view name = "attributes";
  std::string_view text;
  if (!is_object(item)) return count_unused(as_written(item), unused_);
  for (json::field field : item.get_object()) {
    if (field.key() == "name") name = as_written(field.value());
    if (field.key() == "value") text = as_written(field.value());
  }
  annotation.fields.read(name, text, unused_);
}

Object AnnotationParser::box_of(const std::string& mode, ShapeFields& fields) const {
  const bool is_turned = mode == "xywha" || (mode.empty() && bbox_.size() == 5 && writer_.is_detectron2);
  if (bbox_.size() != (is_turned ? 5 : 4)) {
    throw InputError(
        "'bbox' has {} numbers, where x, y, width and height should stand{}", bbox_.size(),
        is_turned ? " with an angle"
                  : (bbox_.size() == 5 ? "; for a centre, a size and degrees, add \"bbox_mode\": 4" : ""));
  }
  if (is_turned) fields.degrees = bbox_[4];
  if (is_turned || mode == "cxcywh")
    return {bbox_[0] - bbox_[2] / 2, bbox_[1] - bbox_[3] / 2, bbox_[2], bbox_[3]};
  if (mode == "xyxy") return {bbox_[0], bbox_[1], bbox_[2] - bbox_[0], bbox_[3] - bbox_[1]};
  if (mode.empty() || mode == "xywh") return {bbox_[0], bbox_[1], bbox_[2], bbox_[3]};
  throw InputError(
      "its 'bbox_mode' or 'bbox_format' is '{}'; write the box in pixels, as x, y, width and height",
      excerpt(mode));
}

void AnnotationParser::read_shape(json::object& entry, const std::string& mode, CocoAnnotation& annotation) {
  Object& object = annotation.object;
  ShapeFields& fields = annotation.fields;
  object = bbox_.empty() ? Object{.x = NAN} : box_of(mode, fields);
  const bool has_box = !std::ranges::all_of(bbox_, [](double value) { return value == 0; });
  if (has_box && fields.degrees == 0) return;
  const Segmentation shape = read_segmentation(entry);
  if (!has_box && std::isfinite(shape.bounds.x)) {
    object = shape.bounds;
    annotation.is_reshaped = true;
  }
  if (!has_box || (bbox_.size() == 4 && is_drawn_turned(shape, object))) fields.degrees = 0;
}

CocoAnnotation AnnotationParser::parse(json::object entry) {
  CocoAnnotation annotation;
  std::string mode = writer_.box_mode;
  bool has_segmentation = false;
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
      has_segmentation = true;
      annotation.is_mask = is_object(field.value());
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
  if (has_segmentation && !annotation.is_reshaped) count_unused("segmentation", unused_);
  return annotation;
}

}  // namespace frcnn::coco
