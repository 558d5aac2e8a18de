#include "data/formats/voc_object.h"

#include <cmath>

#include "common/text.h"
#include "data/formats/shapes.h"

namespace frcnn {
namespace {

double number_in(XmlFile& xml, pugi::xml_node parent, const char* name) {
  return xml.number(child_text(parent, name), child_named(parent, name));
}

bool is_corner(std::string_view tag) {
  return tag == "xmin" || tag == "ymin" || tag == "xmax" || tag == "ymax";
}

Object upright_box(XmlFile& xml, pugi::xml_node box, bool one_based) {
  const double shift = one_based ? 1 : 0;
  Object object{.x = number_in(xml, box, "xmin") - shift, .y = number_in(xml, box, "ymin") - shift};
  object.width = number_in(xml, box, "xmax") - object.x;
  object.height = number_in(xml, box, "ymax") - object.y;
  return object;
}

// roLabelImg's: a centre, a size and radians.
Object turned_box(XmlFile& xml, pugi::xml_node box) {
  const double width = number_in(xml, box, "w");
  const double height = number_in(xml, box, "h");
  const double angle = number_in(xml, box, "angle");
  return turned_bounds(
      {number_in(xml, box, "cx") - width / 2, number_in(xml, box, "cy") - height / 2, width, height},
      std::isnan(angle) ? 0 : angle);
}

// Each tool has its own layout: <x1> and <y1>, <pt> with <x> and <y>, or <point0> with both.
void collect_points(XmlFile& xml, pugi::xml_node parent, std::vector<double>& points) {
  for (const pugi::xml_node node : parent.children()) {
    const std::string tag = tag_of(node);
    const std::string_view text = trim(node.text().get());
    if (tag.starts_with('x') && !child_named(parent, "y" + tag.substr(1)).empty()) {
      points.insert(points.end(),
                    {xml.number(text, node), number_in(xml, parent, ("y" + tag.substr(1)).c_str())});
    } else if (tag.starts_with("point") && split(text, ',').size() == 2) {
      for (const std::string& value : split(text, ',')) points.push_back(xml.number(value, node));
    } else {
      collect_points(xml, node, points);
    }
  }
}

// Some converters add a <bndbox> that is the <robndbox> without its angle, and not its bounds.
bool is_left_unturned(XmlFile& xml, pugi::xml_node box, pugi::xml_node turned) {
  const Object upright = upright_box(xml, box, false);
  const auto has_size = [&](double width, double height) {
    return std::hypot(upright.width - width, upright.height - height) < 2;
  };
  const Object bounds = turned_box(xml, turned);
  return has_size(number_in(xml, turned, "w"), number_in(xml, turned, "h")) &&
         !has_size(bounds.width, bounds.height);
}

// Empty if the object has no other shape, and then its <bndbox> stands.
pugi::xml_node other_shape(XmlFile& xml, pugi::xml_node object) {
  const pugi::xml_node turned = child_named(object, "robndbox");
  if (!turned.empty() && (child_text(object, "type") == "robndbox" ||
                          is_left_unturned(xml, child_named(object, "bndbox"), turned)))
    return turned;
  if (!child_named(child_named(object, "bndbox"), "xmin").empty()) return {};
  for (const char* tag : {"robndbox", "polygon", "segm", "segmentation", "points", "bndbox"}) {
    if (const pugi::xml_node shape = child_named(object, tag); !shape.first_child().empty()) return shape;
  }
  return {};
}

Object bounds_of(XmlFile& xml, pugi::xml_node shape) {
  if (!child_named(shape, "cx").empty()) return turned_box(xml, shape);
  std::vector<double> points;
  collect_points(xml, shape, points);
  return bounding_box(points);
}

// As <attribute> with a <name> and a <value>, as tags of their own, or as the text "name=value, name=value".
void read_attributes(pugi::xml_node attributes, ShapeFields& fields, UnusedFields& unused) {
  for (const pugi::xml_node node : attributes.children()) {
    if (is_named(node, "attribute")) {
      fields.read(child_text(node, "name"), child_text(node, "value"), unused);
    } else if (!tag_of(node).empty()) {
      fields.read(tag_of(node), node.text().get(), unused);
    }
  }
  for (const std::string& pair : split(attributes.text().get(), ',')) {
    const std::vector<std::string> sides = split(pair, '=');
    if (!trim(pair).empty()) fields.read(trim(sides.front()), sides.size() > 1 ? sides[1] : "true", unused);
  }
}

ShapeFields read_fields(XmlFile& xml, pugi::xml_node object, pugi::xml_node shape, UnusedFields& unused) {
  ShapeFields fields{.difficult = xml.flag(child_text(object, "difficult"), object)};
  for (const pugi::xml_node node : object.children()) {
    const std::string tag = tag_of(node);
    if (tag.empty() || tag == "name" || tag == "difficult" || node == shape) continue;
    if (tag == "bndbox") {
      for (const pugi::xml_node part : node.children()) {
        if (!is_corner(tag_of(part)) && !tag_of(part).empty())
          fields.read(tag_of(part), part.text().get(), unused);
      }
    } else if (tag == "attributes") {
      read_attributes(node, fields, unused);
    } else {
      fields.read(tag, node.text().get(), unused);
    }
  }
  return fields;
}

}  // namespace

void read_voc_object(Draft& draft, XmlFile& xml, pugi::xml_node node, DraftImage& image,
                     ShapeCounts& counts) {
  const std::string_view name = child_text(node, "name");
  const auto where = [&] { return xml.where(node); };
  if (name.empty()) throw InputError("{}: {}: the object has no <name>", image.source, where());
  const pugi::xml_node shape = other_shape(xml, node);
  ShapeFields fields = read_fields(xml, node, shape, draft.unused_fields);
  std::vector<Object> boxes;
  if (shape.empty()) {
    for (const pugi::xml_node box : node.children()) {
      if (is_named(box, "bndbox")) boxes.push_back(upright_box(xml, box, draft.options.voc_one_based));
    }
    if (boxes.empty()) boxes.push_back({.x = NAN});
  } else {
    boxes.push_back(bounds_of(xml, shape));
    fields.degrees = 0;
    if (std::isfinite(boxes.front().x)) ++counts.reshaped;
  }
  for (Object& box : boxes) {
    if (!draft.apply(fields, box, counts)) continue;
    box.label = draft.label_of(name, image.source);
    draft.add_object(
        image, box, [&] { return shape.empty() ? where() : fmt::format("{}: <{}>", where(), shape.name()); });
  }
}

}  // namespace frcnn
