#include <fmt/ranges.h>

#include "data/dataset/corners.h"
#include "data/files/portable_names.h"
#include "data/formats/readers/yolo_description.h"
#include "data/formats/writers/label_texts.h"
#include "data/images/mask_pixels.h"

namespace frcnn {
namespace {

std::string place_text(Point at, ImageSize size) {
  return fmt::format(" {:.6f} {:.6f}", at.x / size.width, at.y / size.height);
}

// Ultralytics misreads a box among polygons, so an empty mask is written as its box's outline.
std::string polygon_text(const Object& box, ImageSize size) {
  const Mask* mask = pixels_of(box);
  std::string text;
  for (const Point at : mask != nullptr ? joined_outline(*mask) : corners_of(rotated_box_of(box)))
    text += place_text(at, size);
  return text;
}

std::string box_text(const Object& box, ImageSize size) {
  std::string text =
      fmt::format(" {:.8f} {:.8f} {:.8f} {:.8f}", (box.x + box.width / 2) / size.width,
                  (box.y + box.height / 2) / size.height, box.width / size.width, box.height / size.height);
  if (!box.shape) return text;
  for (const auto& [at, visibility] : box.shape->keypoints)
    text += fmt::format("{} {}", place_text(at, size), visibility);
  return text;
}

std::string yaml_string(const std::string& text) {
  return with_escapes(json_string(text), [](int32_t code) { return fmt::format("\\u{:04x}", code); });
}

}  // namespace

std::string yolo_rows(const ImageRecord& image) {
  std::string rows;
  for (const Object& box : image.objects) {
    const bool is_polygon = mask_of(box.shape) != nullptr || has_corners(box.shape);
    rows += fmt::format("{}{}\n", box.label,
                        is_polygon ? polygon_text(box, image.size) : box_text(box, image.size));
  }
  return rows;
}

std::string yolo_description(const std::vector<std::string>& classes, const Skeleton& skeleton) {
  std::string yaml = fmt::format("train: train.txt\nval: train.txt  {}\nnames:\n", kNoValidationSplit);
  for (size_t label = 0; label < classes.size(); ++label)
    yaml += fmt::format("  {}: {}\n", label, yaml_string(classes[label]));
  if (skeleton.names.empty()) return yaml;

  yaml += fmt::format("kpt_shape: [{}, 3]\nkpt_limbs: {}\n", skeleton.size(), skeleton.limbs);
  if (!skeleton.flip.empty()) yaml += fmt::format("flip_idx: {}\n", skeleton.flip);
  if (!skeleton.sigmas.empty()) yaml += fmt::format("kpt_oks_sigmas: {}\n", skeleton.sigmas);
  std::vector<std::string> names(skeleton.names.size());
  std::ranges::transform(skeleton.names, names.begin(), yaml_string);
  yaml += "kpt_names:\n";
  for (size_t label = 0; label < classes.size(); ++label)
    yaml += fmt::format("  {}: [{}]\n", label, join(names, ", "));
  return yaml;
}

}  // namespace frcnn
