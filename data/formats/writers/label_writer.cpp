#include "data/formats/writers/label_writer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>

#include <cmath>
#include <sstream>

#include "data/dataset/run_lengths.h"
#include "data/files/portable_names.h"
#include "data/formats/readers/cvat_mask.h"
#include "data/formats/readers/voc_masks.h"
#include "data/formats/readers/yolo_description.h"
#include "data/images/mask_pixels.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;
using Records = std::vector<ImageRecord>;

double rounded(double pixels) { return std::round(pixels * 1000) / 1000; }

std::array<std::string, 4> corners_of(const Object& box) {
  const auto text = [](double pixels) { return fmt::format("{}", rounded(pixels)); };
  return {text(box.x), text(box.y), text(box.x + box.width), text(box.y + box.height)};
}

std::string without_extension(const std::string& name) { return fs::path(name).replace_extension(); }

void add_text(pugi::xml_node parent, const char* name, const std::string& text) {
  parent.append_child(name).text() = text.c_str();
}

std::string text_of(const pugi::xml_document& document) {
  std::ostringstream text;
  document.save(text, "  ");
  return with_escapes(text.str(), [](int32_t code) { return fmt::format("&#{};", code); });
}

// Null for a plain box, and for a mask without a pixel.
const Mask* pixels_of(const Object& object) {
  const Segmentation* mask = mask_of(object.shape);
  return mask != nullptr && mask->runs.area() > 0 ? &mask->runs : nullptr;
}

// Ultralytics misreads a box among polygons, so an empty mask is written as its box's outline.
std::string yolo_polygon(const Object& box, ImageSize size) {
  const double right = box.x + box.width, bottom = box.y + box.height;
  const Mask* mask = pixels_of(box);
  std::string row = std::to_string(box.label);
  for (const Point at : mask != nullptr
                            ? joined_outline(*mask)
                            : Polygon{{box.x, box.y}, {right, box.y}, {right, bottom}, {box.x, bottom}})
    row += fmt::format(" {:.6f} {:.6f}", at.x / size.width, at.y / size.height);
  return row + "\n";
}

std::string yolo_rows(const ImageRecord& image) {
  std::string rows;
  for (const Object& box : image.objects) {
    rows += mask_of(box.shape) != nullptr
                ? yolo_polygon(box, image.size)
                : fmt::format("{} {:.8f} {:.8f} {:.8f} {:.8f}\n", box.label,
                              (box.x + box.width / 2) / image.size.width,
                              (box.y + box.height / 2) / image.size.height, box.width / image.size.width,
                              box.height / image.size.height);
  }
  return rows;
}

std::string yolo_description(const Names& classes) {
  std::string yaml = fmt::format("train: train.txt\nval: train.txt  {}\nnames:\n", kNoValidationSplit);
  const auto escape = [](int32_t code) { return fmt::format("\\u{:04x}", code); };
  for (size_t label = 0; label < classes.size(); ++label)
    yaml += fmt::format("  {}: {}\n", label, with_escapes(json_string(classes[label]), escape));
  return yaml;
}

std::string names_by_line(const Names& classes) {
  std::string text;
  for (const std::string& name : classes) text += printable(name) + "\n";
  return text;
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
    const auto corners = corners_of(box);
    for (size_t index = 0; const char* name : {"xmin", "ymin", "xmax", "ymax"})
      add_text(bounds, name, corners[index++]);
  }
  return text_of(document);
}

// Unlike labelmap.txt, it can hold any name. With masks it numbers them as SegmentationClass does.
std::string voc_classes(Names classes, bool has_masks) {
  if (has_masks)
    classes.insert(classes.begin(),
                   std::ranges::count(classes, "background") == 0 ? "background" : "_background_");
  Json meta;
  meta["labels"] = classes;
  for (size_t label = 0; label < classes.size(); ++label)
    meta["label_map"][std::to_string(label)] = classes[label];
  return json_text(meta) + "\n";
}

void add_cvat_shape(pugi::xml_node image, const Object& object, const std::string& label) {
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
    const auto corners = corners_of(object);
    for (size_t index = 0; const char* name : {"xtl", "ytl", "xbr", "ybr"})
      shape.append_attribute(name) = corners[index++].c_str();
  }
  shape.append_attribute("z_order") = 0;
}

std::string cvat_xml(const Records& images, const Names& classes) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("annotations");
  add_text(root, "version", "1.1");
  pugi::xml_node task = root.append_child("meta").append_child("task");
  add_text(task, "size", std::to_string(images.size()));
  add_text(task, "mode", "annotation");
  pugi::xml_node labels = task.append_child("labels");
  for (const std::string& name : classes) add_text(labels.append_child("label"), "name", name);
  for (int number = 0; const ImageRecord& image : images) {
    pugi::xml_node entry = root.append_child("image");
    entry.append_attribute("id") = number++;
    entry.append_attribute("name") = escaped_path(image.path).c_str();
    entry.append_attribute("width") = image.size.width;
    entry.append_attribute("height") = image.size.height;
    for (const Object& box : image.objects) add_cvat_shape(entry, box, classes[box.label]);
  }
  return text_of(document);
}

std::string coco_json(const Records& images, const Names& classes) {
  Json categories = Json::array(), entries = Json::array(), boxes = Json::array();
  for (const std::string& name : classes)
    categories.push_back({{"id", categories.size() + 1}, {"name", name}, {"supercategory", ""}});
  for (const ImageRecord& image : images) {
    entries.push_back({{"id", entries.size() + 1},
                       {"file_name", escaped_path(image.path)},
                       {"width", image.size.width},
                       {"height", image.size.height}});
    for (const Object& box : image.objects) {
      Json& entry = boxes.emplace_back();
      entry = {
          {"id", boxes.size()}, {"image_id", entries.size()}, {"category_id", box.label + 1}, {"iscrowd", 0}};
      entry["bbox"] = {rounded(box.x), rounded(box.y), rounded(box.width), rounded(box.height)};
      const Mask* mask = pixels_of(box);
      entry["area"] = mask != nullptr ? Json(mask->area()) : Json(rounded(box.width * box.height));
      entry["segmentation"] = mask != nullptr ? Json::parse(runs_json(*mask, image.size)) : Json::array();
    }
  }
  Json file;
  file["info"]["description"] = "Labelled by a model, with frcnn predict";
  file["licenses"] = Json::array();
  file["categories"] = std::move(categories);
  file["images"] = std::move(entries);
  file["annotations"] = std::move(boxes);
  return json_text(file) + "\n";
}

}  // namespace

LabelWriter::LabelWriter(fs::path folder, DataFormat format, std::vector<std::string> classes, bool has_masks)
    : folder_(std::move(folder)), format_(format), classes_(std::move(classes)), has_masks_(has_masks) {}

std::string LabelWriter::new_name(const std::string& stem) const {
  std::string name = portable_path(stem);
  if (format_ != DataFormat::kYolo) return name;
  name = "train/" + name;
  // Ultralytics and CVAT would look for its labels in different places.
  for (size_t at = name.find("/images/"); at != name.npos; at = name.find("/images/"))
    name.insert(at + 1, "_");
  return name;
}

fs::path LabelWriter::label_file(const std::string& name) const {
  if (format_ == DataFormat::kVoc) return folder_ / "Annotations" / (without_extension(name) + ".xml");
  if (format_ != DataFormat::kYolo) return {};
  return folder_ / (with_labels_for_images("/images/" + without_extension(name)).substr(1) + ".txt");
}

std::string LabelWriter::label_text(const ImageRecord& image) const {
  return format_ == DataFormat::kYolo ? yolo_rows(image) : voc_xml(image, classes_);
}

std::vector<LabelWriter::MaskFile> LabelWriter::mask_files(const std::string& name) const {
  if (format_ != DataFormat::kVoc || !has_masks_) return {};
  const std::string file = without_extension(name) + ".png";
  return {{folder_ / "SegmentationObject" / file,
           [](const ImageRecord& image) { return encode_voc_masks(image, /*by_class=*/false); }},
          {folder_ / "SegmentationClass" / file,
           [](const ImageRecord& image) { return encode_voc_masks(image, /*by_class=*/true); }}};
}

std::vector<LabelWriter::SharedFile> LabelWriter::shared_files(const Records& images) const {
  if (format_ == DataFormat::kCoco)
    return {{folder_ / "annotations/instances_default.json", coco_json(images, classes_)}};
  if (format_ == DataFormat::kCvat) return {{folder_ / "annotations.xml", cvat_xml(images, classes_)}};
  std::string list;
  for (const ImageRecord& image : images) {
    list +=
        escaped_path(format_ == DataFormat::kVoc ? without_extension(image.path) : "./images/" + image.path);
    list += "\n";
  }
  if (format_ == DataFormat::kVoc) {
    std::vector<SharedFile> files{{folder_ / "ImageSets/Main/default.txt", list},
                                  {folder_ / "dataset_meta.json", voc_classes(classes_, has_masks_), false}};
    if (has_masks_) files.push_back({folder_ / "ImageSets/Segmentation/default.txt", list});
    return files;
  }
  return {{folder_ / "train.txt", list},
          {folder_ / "data.yaml", yolo_description(classes_), false},
          {folder_ / "classes.txt", names_by_line(classes_), false}};
}

}  // namespace frcnn
