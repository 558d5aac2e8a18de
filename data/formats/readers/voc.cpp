#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "data/files/fold.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/readers.h"
#include "data/formats/readers/voc_masks.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/draft.h"
#include "data/formats/support/file_per_image.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/masks.h"
#include "data/formats/support/points.h"
#include "data/formats/syntax/text_file.h"
#include "data/formats/syntax/xml_file.h"
#include "data/formats/writers/label_journal.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

constexpr std::array kOutlineTags{"polygon", "segm", "segmentation", "points"};

double number_in(XmlFile& xml, pugi::xml_node parent, const char* name) {
  return xml.number(child_text(parent, name), child_named(parent, name));
}

bool is_corner(std::string_view tag) {
  return tag == "xmin" || tag == "ymin" || tag == "xmax" || tag == "ymax";
}

Object upright_box(XmlFile& xml, pugi::xml_node box, bool one_based) {
  const double shift = one_based ? 1 : 0;
  const auto at = [&](const char* name) { return number_in(xml, box, name); };
  const double left = at("xmin") - shift, top = at("ymin") - shift;
  return Object::from_corners(left, top, at("xmax"), at("ymax"));
}

// roLabelImg's: a centre, a size and clockwise radians.
std::pair<Object, double> box_and_angle(XmlFile& xml, pugi::xml_node box) {
  const auto at = [&](const char* name) { return number_in(xml, box, name); };
  const double angle = at("angle");
  return {Object::from_centre(at("cx"), at("cy"), at("w"), at("h")), std::isnan(angle) ? 0 : angle};
}

Object rotated_box(XmlFile& xml, pugi::xml_node box) {
  const auto [unturned, radians] = box_and_angle(xml, box);
  return rotated_bounds(unturned, radians);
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
bool is_left_unrotated(XmlFile& xml, pugi::xml_node box, pugi::xml_node turned) {
  const Object upright = upright_box(xml, box, false);
  const auto has_size = [&](double width, double height) {
    return std::hypot(upright.width - width, upright.height - height) < 2;
  };
  const Object bounds = rotated_box(xml, turned);
  return has_size(number_in(xml, turned, "w"), number_in(xml, turned, "h")) &&
         !has_size(bounds.width, bounds.height);
}

// Empty if the object has no other shape, and then its <bndbox> stands.
pugi::xml_node other_shape(XmlFile& xml, pugi::xml_node object) {
  const pugi::xml_node turned = child_named(object, "robndbox");
  if (!turned.empty() && (child_text(object, "type") == "robndbox" ||
                          is_left_unrotated(xml, child_named(object, "bndbox"), turned)))
    return turned;
  if (!child_named(child_named(object, "bndbox"), "xmin").empty()) return {};
  for (const char* tag : {"robndbox", "polygon", "segm", "segmentation", "points", "bndbox"}) {
    if (const pugi::xml_node shape = child_named(object, tag); !shape.first_child().empty()) return shape;
  }
  return {};
}

Object bounds_of(XmlFile& xml, pugi::xml_node shape) {
  if (!child_named(shape, "cx").empty()) return rotated_box(xml, shape);
  std::vector<double> points;
  collect_points(xml, shape, points);
  return bounding_box(points);
}

// Of a <robndbox>, or of a <bndbox> that lists points; empty for any other.
std::vector<Point> corners_in(XmlFile& xml, pugi::xml_node shape) {
  if (!child_named(shape, "cx").empty()) {
    const auto [unturned, radians] = box_and_angle(xml, shape);
    return turned_corners(unturned, radians);
  }
  std::vector<double> points;
  if (is_named(shape, "robndbox") || child_named(shape, "xmin").empty()) collect_points(xml, shape, points);
  return points_of_pairs(points);
}

std::vector<double> outline_of(XmlFile& xml, pugi::xml_node object) {
  std::vector<double> points;
  for (const char* tag : kOutlineTags) {
    if (points.empty()) collect_points(xml, child_named(object, tag), points);
  }
  return points;
}

bool has_outline(pugi::xml_node object) {
  return std::ranges::any_of(kOutlineTags, [&](const char* tag) {
    return child_named(object, tag).first_child().type() == pugi::node_element;
  });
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

// Adds the boxes of an <object> to `image`: its <bndbox>, or else the bounds of its turned box or polygon.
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
    if (std::isfinite(boxes.front().x) && !has_outline(node)) ++counts.reshaped;
  }
  for (Object& box : boxes) {
    if (!draft.apply(fields, box, counts)) continue;
    for (const char* tag : {"robndbox", "bndbox"}) {
      if (draft.use.rotated == ShapeUse::kNone || boxes.size() > 1 || box.shape) break;
      if (std::vector<Point> corners = corners_in(xml, child_named(node, tag)); !corners.empty())
        draft.add_corners(box, std::move(corners));
    }
    box.label = draft.label_of(name, image.source);
    const bool is_added = draft.add_object(
        image, box, [&] { return shape.empty() ? where() : fmt::format("{}: <{}>", where(), shape.name()); });
    if (!is_added || boxes.size() > 1 || fields.degrees != 0 || !has_outline(node)) continue;
    draft.add_mask(image.record.objects.back(), image.source, where,
                   [&] { return Segmentation{.polygons = {polygon_of(outline_of(xml, node))}}; });
  }
}

bool is_xml(std::string_view file) { return extension_of(file) == "xml"; }

// Returns what <filename> holds.
std::string read_annotation(Draft& draft, DraftImage& image) {
  XmlFile xml(image.source, kMaxLabelFileBytes, draft.texts);
  if (!is_named(xml.root(), "annotation")) {
    throw InputError("{}: is not a Pascal VOC file: it starts with <{}>", image.source,
                     excerpt(xml.root().name()));
  }
  const pugi::xml_node size = child_named(xml.root(), "size");
  const auto side = [&](const char* name) {
    return annotated_side(parse_double(child_text(size, name)).value_or(0));
  };
  image.record.size = {side("height"), side("width")};
  ShapeCounts counts;
  for (const pugi::xml_node parent : {xml.root(), child_named(xml.root(), "objects")}) {
    for (const pugi::xml_node node : parent.children()) {
      if (is_named(node, "object")) read_voc_object(draft, xml, node, image, counts);
    }
  }
  draft.note_shapes(image.source, counts);
  return std::string(child_text(xml.root(), "filename"));
}

// The XML's own stem comes first, since <filename> goes stale whenever files are renamed.
void locate_image(const Draft& draft, DraftImage& image, const std::string& filename) {
  std::vector<std::string> fits = partners_of(draft, image.source, is_xml, is_image_name);
  keep_best(fits, [&](const std::string& file) { return extension_of(file) == extension_of(filename); });
  if (fits.empty() && is_image_name(filename) && fold(stem_of(filename)) != fold(stem_of(image.source))) {
    fits = draft.files.files_like(filename);
  }
  image.written =
      fmt::format("{}.{}", stem_of(image.source), is_image_name(filename) ? extension_of(filename) : "jpg");
  place_image(draft, image, fits);
}

DraftImage read_entry(Draft& draft, const std::string& file) {
  DraftImage image{.source = file};
  std::string filename;
  draft.try_file(file, [&] { filename = read_annotation(draft, image); });
  locate_image(draft, image, filename);
  return image;
}

}  // namespace

void read_voc(Draft& draft, const Layout& layout) {
  const bool is_being_labelled = is_file(resolve_path(layout.folder, kJournalName));
  read_file_per_image(draft, layout,
                      {.extension = "xml", .read = read_entry, .bare_images_are_empty = !is_being_labelled});
  read_voc_masks(draft);
}

}  // namespace frcnn
