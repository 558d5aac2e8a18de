#include "detection/predict/rows.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "common/text.h"
#include "data/dataset/run_lengths.h"

namespace frcnn {

std::string to_json(const Row& row) {
  const Picture& picture = row.picture;
  nlohmann::ordered_json json;
  json["image"] = row.path;
  if (picture.number) {
    json["frame"] = *picture.number;
    json["time"] = picture.frame.seconds;
  }
  if (!picture.frame.fault.empty()) json["error"] = picture.frame.fault;
  auto& list = json["detections"] = nlohmann::ordered_json::array();
  for (const auto& [box, score, label, shape] : row.detections) {
    auto& entry = list.emplace_back();
    entry["box"] = {box.x1, box.y1, box.x2, box.y2};
    entry["score"] = score;
    entry["label"] = row.classes[label].name;
    if (!shape) continue;
    if (const Segmentation* mask = mask_of(shape)) {
      entry["mask"] = {{"size", {mask->image.height, mask->image.width}},
                       {"counts", pack_runs(mask->runs, mask->image)}};
      entry["area"] = mask->runs.area();
    }
    for (const Keypoint& point : shape->keypoints)
      entry["keypoints"].push_back({point.at.x, point.at.y, point.score});
    for (const Point corner : shape->corners) entry["corners"].push_back({corner.x, corner.y});
  }
  return json_text(json);
}

std::string to_text(const Row& row) {
  const auto& [path, picture, detections, classes] = row;
  if (!picture.frame.fault.empty()) return "";
  std::string text = printable(path);
  if (picture.number) text += fmt::format(", frame {} at {:.3f} s", *picture.number, picture.frame.seconds);
  text += fmt::format(": {} detection{}\n", detections.size(), detections.size() == 1 ? "" : "s");
  for (const auto& [box, score, label, shape] : detections) {
    const Segmentation* mask = mask_of(shape);
    text += fmt::format("  {:.3f}  {:7.1f} {:7.1f} {:7.1f} {:7.1f}  {}{}\n", score, box.x1, box.y1, box.x2,
                        box.y2, mask != nullptr ? fmt::format("{:7} px  ", mask->runs.area()) : "",
                        printable(classes[label].name));
  }
  return text;
}

}  // namespace frcnn
