// Pascal VOC and CVAT.

#include <fmt/core.h>
#include <pugixml.hpp>

#include <numbers>
#include <sstream>

#include "data/dataset/corners.h"
#include "data/dataset/keypoints.h"
#include "data/files/portable_names.h"
#include "data/formats/readers/cvat_mask.h"
#include "data/formats/writers/label_texts.h"

namespace frcnn {
namespace {

using Names = std::vector<std::string>;

std::array<std::string, 4> edges_of(const Object& box) {
  const auto text = [](double pixels) { return fmt::format("{}", rounded(pixels)); };
  return {text(box.x), text(box.y), text(box.x + box.width), text(box.y + box.height)};
}

void add_text(pugi::xml_node parent, const char* name, const std::string& text) {
  parent.append_child(name).text() = text.c_str();
}

std::string text_of(const pugi::xml_document& document) {
  std::ostringstream text;
  document.save(text, "  ");
  return with_escapes(text.str(), [](int32_t code) { return fmt::format("&#{};", code); });
}

// Its rotated box as an upright one, and the clockwise radians, from 0 to pi, by which that is turned.
std::pair<Object, double> unturn(const Object& object) {
  const ExactRotatedBox box = rotated_box_of(object);
  const double width = 2 * std::hypot(box.ux, box.uy), radians = std::atan2(box.uy, box.ux);
  return {Object::from_centre(box.x, box.y, width, box.area() / width),
          radians < 0 ? radians + std::numbers::pi : radians};
}

pugi::xml_node add_cvat_shape(pugi::xml_node image, const Object& object, const std::string& label) {
  const Mask* mask = pixels_of(object);
  pugi::xml_node shape = image.append_child(mask != nullptr ? "mask" : "box");
  shape.append_attribute("label") = label.c_str();
  shape.append_attribute("source") = "auto";
  shape.append_attribute("occluded") = 0;
  if (mask != nullptr) {
    shape.append_attribute("rle") = write_cvat_runs(*mask).c_str();
    shape.append_attribute("left") = mask->bounds().x1;
    shape.append_attribute("top") = mask->bounds().y1;
    shape.append_attribute("width") = mask->bounds().width();
    shape.append_attribute("height") = mask->bounds().height();
  } else {
    const auto [unturned, radians] = has_corners(object.shape) ? unturn(object) : std::pair(object, 0.0);
    const auto corners = edges_of(unturned);
    for (size_t index = 0; const char* name : {"xtl", "ytl", "xbr", "ybr"})
      shape.append_attribute(name) = corners[index++].c_str();
    if (has_corners(object.shape))
      shape.append_attribute("rotation") = fmt::format("{:.4f}", radians * 180 / std::numbers::pi).c_str();
  }
  shape.append_attribute("z_order") = 0;
  return shape;
}

// In CVAT a label is for boxes or for skeletons, so an object is one of each, in one group.
std::string skeleton_label(const std::string& class_name) { return class_name + " skeleton"; }

// Its editor's drawing has the points on a circle.
void declare_skeleton(pugi::xml_node labels, const std::string& name, const Skeleton& skeleton) {
  const auto place = [&](pugi::xml_node node, const char* x, const char* y, int point) {
    const double angle = 2 * std::numbers::pi * point / skeleton.size();
    node.append_attribute(x) = fmt::format("{:.2f}", 50 + 40 * std::sin(angle)).c_str();
    node.append_attribute(y) = fmt::format("{:.2f}", 50 - 40 * std::cos(angle)).c_str();
  };
  pugi::xml_document drawing;
  for (size_t end = 0; end < skeleton.limbs.size(); end += 2) {
    pugi::xml_node line = drawing.append_child("line");
    place(line, "x1", "y1", skeleton.limbs[end]);
    place(line, "x2", "y2", skeleton.limbs[end + 1]);
    line.append_attribute("data-type") = "edge";
    line.append_attribute("data-node-from") = skeleton.limbs[end] + 1;
    line.append_attribute("data-node-to") = skeleton.limbs[end + 1] + 1;
  }
  const pugi::xml_node label = labels.append_child("label");
  for (int point = 0; point < skeleton.size(); ++point) {
    pugi::xml_node circle = drawing.append_child("circle");
    circle.append_attribute("r") = "1.5";
    place(circle, "cx", "cy", point);
    circle.append_attribute("data-type") = "element node";
    circle.append_attribute("data-element-id") = point + 1;
    circle.append_attribute("data-node-id") = point + 1;
    circle.append_attribute("data-label-name") = skeleton.names[point].c_str();
    const pugi::xml_node part = labels.append_child("label");
    add_text(part, "name", skeleton.names[point]);
    add_text(part, "type", "points");
    add_text(part, "parent", name);
  }
  std::ostringstream svg;
  drawing.save(svg, "", pugi::format_no_declaration | pugi::format_no_empty_element_tags);
  add_text(label, "name", name);
  add_text(label, "type", "skeleton");
  add_text(label, "svg", svg.str());
}

void add_cvat_skeleton(pugi::xml_node owner, int group, const Object& object, const std::string& class_name,
                       const Skeleton& skeleton) {
  const std::vector<int> points = skeleton.points_of(class_name);
  if (points.empty()) return;
  pugi::xml_node shape = owner.parent().append_child("skeleton");
  shape.append_attribute("label") = skeleton_label(class_name).c_str();
  shape.append_attribute("source") = "auto";
  for (pugi::xml_node node : {owner, shape}) node.append_attribute("group_id") = group;
  for (const int point : points) {
    const auto [at, visibility] = object.shape->keypoints.at(point);
    pugi::xml_node node = shape.append_child("points");
    node.append_attribute("label") = skeleton.names[point].c_str();
    node.append_attribute("source") = "auto";
    node.append_attribute("outside") = visibility > 0 ? 0 : 1;
    node.append_attribute("occluded") = 0;
    node.append_attribute("points") = fmt::format("{},{}", rounded(at.x), rounded(at.y)).c_str();
  }
}

}  // namespace

std::string cvat_xml(const std::vector<ImageRecord>& images, const Names& classes, const Skeleton& skeleton) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("annotations");
  add_text(root, "version", "1.1");
  pugi::xml_node task = root.append_child("meta").append_child("task");
  add_text(task, "size", std::to_string(images.size()));
  add_text(task, "mode", "annotation");
  pugi::xml_node labels = task.append_child("labels");
  for (const std::string& name : classes) add_text(labels.append_child("label"), "name", name);
  for (const std::string& name : classes) {
    if (const Skeleton own = skeleton_of_class(skeleton, name); own.size() > 0)
      declare_skeleton(labels, skeleton_label(name), own);
  }
  for (int number = 0; const ImageRecord& image : images) {
    pugi::xml_node entry = root.append_child("image");
    entry.append_attribute("id") = number++;
    entry.append_attribute("name") = escaped_path(image.path).c_str();
    entry.append_attribute("width") = image.size.width;
    entry.append_attribute("height") = image.size.height;
    for (int group = 0; const Object& box : image.objects)
      add_cvat_skeleton(add_cvat_shape(entry, box, classes[box.label]), ++group, box, classes[box.label],
                        skeleton);
  }
  return text_of(document);
}

std::string voc_xml(const ImageRecord& image, const Names& classes) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("annotation");
  add_text(root, "folder", "images");
  add_text(root, "filename", escaped_path(image.path));
  const pugi::xml_node size = root.append_child("size");
  add_text(size, "width", std::to_string(image.size.width));
  add_text(size, "height", std::to_string(image.size.height));
  add_text(size, "depth", "3");
  for (const Object& box : image.objects) {
    pugi::xml_node object = root.append_child("object");
    add_text(object, "name", classes[box.label]);
    add_text(object, "difficult", "0");
    const pugi::xml_node bounds = object.append_child("bndbox");
    const auto corners = edges_of(box);
    for (size_t index = 0; const char* name : {"xmin", "ymin", "xmax", "ymax"})
      add_text(bounds, name, corners[index++]);
    if (!has_corners(box.shape)) continue;
    // As roLabelImg has it.
    const auto [unturned, radians] = unturn(box);
    add_text(object, "type", "robndbox");
    const pugi::xml_node turned = object.append_child("robndbox");
    for (const auto& [name, value] : {std::pair{"cx", unturned.x + unturned.width / 2},
                                      {"cy", unturned.y + unturned.height / 2},
                                      {"w", unturned.width},
                                      {"h", unturned.height}})
      add_text(turned, name, fmt::format("{}", rounded(value)));
    add_text(turned, "angle", fmt::format("{:.6f}", radians));
  }
  return text_of(document);
}

}  // namespace frcnn
