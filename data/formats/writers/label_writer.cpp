#include "data/formats/writers/label_writer.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/error.h"
#include "data/dataset/run_lengths.h"
#include "data/files/portable_names.h"
#include "data/formats/readers/voc_masks.h"
#include "data/formats/readers/yolo_description.h"
#include "data/formats/writers/coco_shapes.h"
#include "data/formats/writers/label_texts.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;
using Names = std::vector<std::string>;
using Records = std::vector<ImageRecord>;

std::string without_extension(const std::string& name) { return fs::path(name).replace_extension(); }

std::string names_by_line(const Names& classes) {
  std::string text;
  for (const std::string& name : classes) text += printable(name) + "\n";
  return text;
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

std::string coco_json(const Records& images, const Names& classes, const Skeleton& skeleton) {
  Json categories = Json::array(), entries = Json::array(), boxes = Json::array();
  for (const std::string& name : classes) {
    categories.push_back({{"id", categories.size() + 1}, {"name", name}, {"supercategory", ""}});
    add_skeleton(categories.back(), skeleton, name);
  }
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
      add_points(entry, box, skeleton, classes[box.label]);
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

LabelWriter::LabelWriter(fs::path folder, DataFormat format, std::vector<std::string> classes,
                         ShapeKinds shapes)
    : folder_(std::move(folder)), format_(format), classes_(std::move(classes)), shapes_(std::move(shapes)) {
  const bool has_more = shapes_.masks || shapes_.rotated;
  if (shapes_.keypoints() && (format == DataFormat::kVoc || (format == DataFormat::kYolo && has_more))) {
    throw InputError("--format {} cannot hold keypoints{}; choose coco or cvat", format_name(format),
                     format == DataFormat::kYolo ? " beside masks or rotated boxes" : "");
  }
}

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
  if (format_ != DataFormat::kVoc || !shapes_.masks) return {};
  const std::string file = without_extension(name) + ".png";
  return {{folder_ / "SegmentationObject" / file,
           [](const ImageRecord& image) { return encode_voc_masks(image, /*by_class=*/false); }},
          {folder_ / "SegmentationClass" / file,
           [](const ImageRecord& image) { return encode_voc_masks(image, /*by_class=*/true); }}};
}

std::vector<LabelWriter::SharedFile> LabelWriter::shared_files(const Records& images) const {
  if (format_ == DataFormat::kCoco)
    return {{folder_ / "annotations/instances_default.json", coco_json(images, classes_, shapes_.skeleton)}};
  if (format_ == DataFormat::kCvat)
    return {{folder_ / "annotations.xml", cvat_xml(images, classes_, shapes_.skeleton)}};
  std::string list;
  for (const ImageRecord& image : images) {
    list +=
        escaped_path(format_ == DataFormat::kVoc ? without_extension(image.path) : "./images/" + image.path);
    list += "\n";
  }
  if (format_ == DataFormat::kVoc) {
    std::vector<SharedFile> files{
        {folder_ / "ImageSets/Main/default.txt", list},
        {folder_ / "dataset_meta.json", voc_classes(classes_, shapes_.masks), false}};
    if (shapes_.masks) files.push_back({folder_ / "ImageSets/Segmentation/default.txt", list});
    return files;
  }
  return {{folder_ / "train.txt", list},
          {folder_ / "data.yaml", yolo_description(classes_, shapes_.skeleton), false},
          {folder_ / "classes.txt", names_by_line(classes_), false}};
}

}  // namespace frcnn
