#include "data/formats/support/bounds.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "common/text.h"

namespace frcnn {

Object bounding_box(const std::vector<double>& points) {
  if (points.size() < 2 || !std::ranges::all_of(points, [](double value) { return std::isfinite(value); })) {
    return {.x = NAN};
  }
  BasicBox<double> bounds{points[0], points[1], points[0], points[1]};
  for (size_t at = 2; at + 1 < points.size(); at += 2) {
    bounds = {std::min(bounds.x1, points[at]), std::min(bounds.y1, points[at + 1]),
              std::max(bounds.x2, points[at]), std::max(bounds.y2, points[at + 1])};
  }
  return {bounds.x1, bounds.y1, bounds.width(), bounds.height(), bounds.area()};
}

Object rotated_bounds(Object box, double radians, bool is_ellipse) {
  const auto extent = [&](double along, double across) {
    const double a = std::abs(along * std::cos(radians));
    const double b = std::abs(across * std::sin(radians));
    return is_ellipse ? std::hypot(a, b) : a + b;
  };
  if (radians != 0 && box.width > 0 && box.height > 0) {
    const double width = extent(box.width, box.height);
    const double height = extent(box.height, box.width);
    box.x += (std::exchange(box.width, width) - width) / 2;
    box.y += (std::exchange(box.height, height) - height) / 2;
  }
  box.area = box.width * box.height;
  return box;
}

double radians_of(double degrees) { return degrees * std::numbers::pi / 180; }

double overhang(const Object& box, ImageSize image) {
  return std::max({-box.x, -box.y, box.x + box.width - image.width, box.y + box.height - image.height});
}

Object mask_bounds(const std::vector<double>& runs, double height) {
  if (!(height >= 1)) return {.x = NAN};
  std::vector<double> corners;
  double end = 0;
  for (size_t index = 0; index < runs.size(); ++index) {
    if (!(runs[index] >= 0)) return {.x = NAN};
    const double start = end;
    end += runs[index];
    if (index % 2 == 0 || start == end) continue;
    const double left = std::floor(start / height);
    const double right = std::ceil(end / height);
    const bool wraps = right - left > 1;  // from the bottom of one column to the top of the next
    corners.insert(corners.end(),
                   {left, wraps ? 0 : start - left * height, right, wraps ? height : end - left * height});
  }
  return bounding_box(corners);
}

bool is_box_mode_key(std::string_view key) {
  return key == "bbox_mode" || key == "bbox_format" || key == "box_mode" || key == "box_format";
}

std::string plain_box_mode(std::string_view token) {
  std::string mode = lower_case(trim(token));
  std::erase(mode, '"');
  const auto has = [&](std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&](const char* word) { return mode.find(word) != std::string::npos; });
  };
  const std::optional<double> number = parse_double(mode);  // of detectron2's BoxMode
  if (mode == "null") return {};
  if (has({"rel", "norm", "xywhn", "xyxyn"})) return mode;
  if (number == 4 || has({"xywha"})) return "xywha";
  if (has({"cxcywh"})) return "cxcywh";
  if (number == 1 || has({"xywh", "ltwh", "tlwh", "coco"})) return "xywh";
  return number == 0 || has({"xyxy", "ltrb", "x1y1x2y2", "voc"}) ? "xyxy" : mode;
}

}  // namespace frcnn
