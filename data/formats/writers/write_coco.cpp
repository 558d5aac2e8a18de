#include "data/formats/writers/write_coco.h"

#include <utility>

#include "common/encoding.h"
#include "common/error.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/dataset/run_lengths.h"
#include "data/files/portable_names.h"
#include "data/formats/writers/coco_shapes.h"

namespace frcnn {
namespace {

// As LVIS lists them.
std::string coverage_fields(const ImageRecord& image, const std::vector<ClassInfo>& classes) {
  if (!image.coverage) return {};
  std::vector<int> absent = image.coverage->searched;
  for (const Object& object : image.objects) std::erase(absent, object.label);
  const auto ids_of = [&](const std::vector<int>& labels) {
    std::vector<std::string> ids;
    ids.reserve(labels.size());
    for (const int label : labels) ids.push_back(classes[label].id.json());
    return join(ids, ",");
  };
  return fmt::format(R"(,"neg_category_ids":[{}],"not_exhaustive_category_ids":[{}])", ids_of(absent),
                     ids_of(image.coverage->incomplete));
}

std::string segmentation_field(const Segmentation* mask, ImageSize image) {
  if (mask == nullptr) return {};
  if (mask->polygons.empty() || mask->runs.area() > 0)
    return R"(,"segmentation":)" + runs_json(mask->pixels(), image);
  std::vector<std::string> polygons;
  for (const Polygon& polygon : mask->polygons) {
    std::string& text = polygons.emplace_back();
    for (const Point at : polygon) text += fmt::format("{}{},{}", text.empty() ? "" : ",", at.x, at.y);
  }
  return fmt::format(R"(,"segmentation":[[{}]])", join(polygons, "],["));
}

// To follow other fields of an object.
std::string as_fields(const nlohmann::ordered_json& fields) {
  if (fields.empty()) return {};
  const std::string text = json_text(fields);
  return "," + text.substr(1, text.size() - 2);
}

}  // namespace

void write_coco_file(const fs::path& path, std::string_view head, const Split& split,
                     const std::vector<ClassInfo>& classes, const Skeleton& skeleton) {
  constexpr size_t kPieceBytes = 1 << 20;
  AtomicFile file(path);
  std::string unwritten(head);
  const auto add_entry = [&](const std::string& entry) {
    unwritten += unwritten.ends_with('[') ? "\n" : ",\n";
    unwritten += entry;
    if (unwritten.size() >= kPieceBytes) file.write(std::exchange(unwritten, {}));
  };

  unwritten += ",\n\"categories\":[";
  for (const ClassInfo& entry : classes) {
    nlohmann::ordered_json points;
    add_skeleton(points, skeleton, entry.name);
    add_entry(fmt::format(R"({{"id":{},"name":{}{}}})", entry.id.json(), json_string(entry.name),
                          as_fields(points)));
  }

  unwritten += "\n],\n\"images\":[";
  for (const ImageRecord& image : split.images) {
    add_entry(fmt::format(R"({{"id":{},"file_name":{},"width":{},"height":{}{}}})", image.id.json(),
                          json_string(is_utf8(image.path) ? image.path : escaped_path(image.path)),
                          image.size.width, image.size.height, coverage_fields(image, classes)));
  }

  unwritten += "\n],\n\"annotations\":[";
  for (size_t count = 0; const ImageRecord& image : split.images) {
    for (const Object& box : image.objects) {
      nlohmann::ordered_json points;
      add_points(points, box, skeleton, classes[box.label].name);
      // pycocotools knows only crowds as boxes to ignore.
      add_entry(fmt::format(
          R"({{"id":{},"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"area":{},"iscrowd":{:d}{}{}{}}})",
          ++count, image.id.json(), classes[box.label].id.json(), box.x, box.y, box.width, box.height,
          box.area, box.ignored(), box.difficult ? R"(,"difficult":1)" : "",
          segmentation_field(mask_of(box.shape), image.size), as_fields(points)));
    }
  }
  file.write(unwritten + "\n]}\n");
  file.commit();
}

void write_coco(const Dataset& dataset, const fs::path& folder) {
  for (const Split& split : dataset.splits)
    write_coco_file(coco_file(folder, split), kWrittenByCheck, split, classes_of(dataset, split),
                    dataset.skeleton);
}

}  // namespace frcnn
