#include "detection/report/draw.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <ranges>

#include "common/error.h"
#include "data/dataset/corners.h"
#include "data/files/paths.h"
#include "data/images/drawing_mark.h"
#include "data/images/encode.h"
#include "data/images/mask_pixels.h"
#include "detection/report/caption.h"

namespace frcnn {
namespace {

constexpr int kLongestJpegSide = 65500;
constexpr double kLeastTextHeight = 11;
constexpr size_t kAlwaysCaptioned = 8;
constexpr size_t kMostCaptions = 100;
constexpr size_t kMostLegendEntries = 12;

enum class Edge { kTop, kBottom };

struct LabelledBox {
  Box box;
  int label;
  std::string name;
  std::string score;  // with its leading blank
  SharedShape shape;
  bool faint = false;
  cv::Rect pixels;
};

struct Plate {
  cv::Mat rgb;
  cv::Rect place;
};

// Light colours, under black text. Steps of the golden ratio keep neighbouring labels apart in hue.
cv::Scalar class_colour(int label) {
  const double hue = 0.61803398875 * label + 0.13;
  const auto channel = [&](double phase) { return 170 + 85 * std::cos(2 * CV_PI * (hue - phase)); };
  return {channel(0), channel(1.0 / 3), channel(2.0 / 3)};
}

double scale_of(cv::Size image) { return std::sqrt(1.0 * image.width * image.height) / 600; }
double text_height(cv::Size image) { return std::max(13 * scale_of(image), kLeastTextHeight); }

cv::Rect moved_inside(cv::Rect place, cv::Size image) {
  place.x = std::max(0, std::min(place.x, image.width - place.width));
  place.y = std::max(0, std::min(place.y, image.height - place.height));
  return place & cv::Rect({}, image);
}

// In order of preference: outside the box at `edge`, inside it there, and outside at the other edge.
std::array<cv::Rect, 3> places_for(cv::Size plate, const cv::Rect& box, Edge edge, cv::Size image) {
  const auto at = [&](int y) { return moved_inside({{box.x, y}, plate}, image); };
  const cv::Rect above = at(box.y - plate.height), below = at(box.br().y);
  if (edge == Edge::kTop) return {above, at(box.y), below};
  return {below, at(box.br().y - plate.height), above};
}

// Later boxes choose first. No caption covers another, and where it can it leaves the boxes in sight. There
// are none at all in a dense image, which they would hide.
std::vector<Plate> place_captions(const std::vector<LabelledBox>& boxes, Edge edge, cv::Size image) {
  if (boxes.size() > kMostCaptions) return {};
  std::vector<Plate> plates;
  const auto is_free = [&](const cv::Rect& place) {
    return std::ranges::all_of(plates, [&](const Plate& other) { return (other.place & place).empty(); });
  };
  const auto is_clear = [&](const cv::Rect& place) {
    return is_free(place) && std::ranges::all_of(boxes, [&](const LabelledBox& other) {
             return (other.pixels & place).area() <= other.pixels.area() / 5;
           });
  };
  size_t in_the_way = 0;
  double covered = 0;
  for (const LabelledBox& box : boxes | std::views::reverse) {
    const double height = std::clamp(0.25 * std::max(box.pixels.width, box.pixels.height), kLeastTextHeight,
                                     text_height(image));
    const cv::Mat rgb = render_caption(box.name + box.score, cvRound(height), class_colour(box.label));
    covered += static_cast<double>(rgb.total()) / image.width / image.height;
    const std::array places = places_for(rgb.size(), box.pixels, edge, image);
    const auto* place = std::ranges::find_if(places, is_clear);
    if (place == places.end()) {
      ++in_the_way;
      place = std::ranges::find_if(places, is_free);
    }
    if (place != places.end()) plates.push_back({rgb, *place});
  }
  if (boxes.size() > kAlwaysCaptioned && (in_the_way > boxes.size() / 4 || covered > 0.1)) return {};
  return plates;
}

// Each class in its colour, with its count, the commonest first.
std::vector<Plate> place_legend(const std::vector<LabelledBox>& boxes, Edge edge, cv::Size image) {
  std::map<std::pair<int, std::string>, int> counts;
  for (const LabelledBox& box : boxes) ++counts[{box.label, box.name}];
  std::vector<std::pair<std::pair<int, std::string>, int>> entries(counts.begin(), counts.end());
  std::ranges::stable_sort(entries, std::greater(), [](const auto& entry) { return entry.second; });
  std::vector<Plate> plates;
  cv::Point next;
  for (const auto& [kind, count] : entries | std::views::take(kMostLegendEntries)) {
    const cv::Mat rgb = render_caption(fmt::format("{}: {}", kind.second, count), cvRound(text_height(image)),
                                       class_colour(kind.first));
    if (next.x > 0 && next.x + rgb.cols > image.width) next = {0, next.y + rgb.rows};
    if (next.y > image.height / 8) break;
    const int y = edge == Edge::kTop ? next.y : image.height - next.y - rgb.rows;
    plates.push_back({rgb, moved_inside({{next.x, y}, rgb.size()}, image)});
    next.x += rgb.cols;
  }
  return plates;
}

// A tint, with a solid rim that keeps neighbours of one class apart.
void draw_mask(cv::Mat& rgb, const Mask& mask, const cv::Scalar& colour, double opacity) {
  if (mask.area() == 0) return;
  const cv::Mat pixels = bitmap_of(mask);
  cv::Mat part = rgb(rect_of(mask.bounds())), tinted, inside;
  cv::add(part * (1 - opacity), colour * opacity, tinted);
  const int rim = std::max(1, cvRound(std::min(scale_of(rgb.size()), std::max(part.cols, part.rows) / 32.0)));
  cv::erode(pixels, inside, {}, {-1, -1}, rim, cv::BORDER_CONSTANT, 0);
  part.setTo(colour, pixels);
  tinted.copyTo(part, inside);
}

constexpr int kFractionBits = 4;

// OpenCV counts from the centre of the first pixel. What lies in no image goes to a place outside this one.
cv::Point in_fractions(Point at) {
  constexpr double kFar = 1e5;
  const auto along = [](double value) {
    return cvRound(std::ldexp(std::abs(value) < kFar ? value - 0.5 : -kFar, kFractionBits));
  };
  return {along(at.x), along(at.y)};
}

void draw_line(cv::Mat& rgb, Point from, Point to, const cv::Scalar& colour, int thickness) {
  cv::line(rgb, in_fractions(from), in_fractions(to), colour, thickness, cv::LINE_AA, kFractionBits);
}

// Each point has a colour of its own, so that a swap shows.
void draw_keypoints(cv::Mat& rgb, const LabelledBox& box, const std::vector<int>& limbs, int thickness) {
  const std::vector<Keypoint>& keypoints = box.shape->keypoints;
  for (const auto& [from, to] : shown_limbs(keypoints, limbs))
    draw_line(rgb, from, to, class_colour(box.label), thickness);
  for (int point = 0; point < std::ssize(keypoints); ++point) {
    if (!is_shown(keypoints[point])) continue;
    for (const auto& [radius, colour] :
         {std::pair{2 * thickness + 1, cv::Scalar()}, {2 * thickness, class_colour(point + 1)}})
      cv::circle(rgb, in_fractions(keypoints[point].at), radius << kFractionBits, colour, cv::FILLED,
                 cv::LINE_AA, kFractionBits);
  }
}

void draw_outline(cv::Mat& rgb, const LabelledBox& box, int thickness) {
  if (!has_corners(box.shape)) return cv::rectangle(rgb, box.pixels, class_colour(box.label), thickness);
  const std::vector<Point>& corners = box.shape->corners;
  for (size_t corner = 0; corner < corners.size(); ++corner)
    draw_line(rgb, corners[corner], corners[(corner + 1) % corners.size()], class_colour(box.label),
              thickness);
}

// Later boxes lie on top, and all text above all lines.
void draw_boxes(cv::Mat& rgb, std::vector<LabelledBox> boxes, Edge edge, const std::vector<int>& limbs) {
  for (LabelledBox& labelled : boxes) {
    const Box box = clip(labelled.box, {rgb.rows, rgb.cols});
    if (box.width() > 0 && box.height() > 0) labelled.pixels = pixels_touched(box);
  }
  std::erase_if(boxes, [](const LabelledBox& box) { return box.pixels.empty(); });
  for (const LabelledBox& box : boxes) {
    if (const Segmentation* mask = mask_of(box.shape))
      draw_mask(rgb, mask->pixels({0, 0, rgb.cols, rgb.rows}), class_colour(box.label),
                box.faint ? 0.15 : 0.35);
  }
  for (const LabelledBox& box : boxes) {
    const double longer_side = std::max(box.pixels.width, box.pixels.height);
    const int thickness = std::max(1, cvRound(std::min(2 * scale_of(rgb.size()), longer_side / 16)));
    const bool has_more = box.shape && (box.shape->mask || !box.shape->keypoints.empty());
    draw_outline(rgb, box, box.faint || has_more ? (thickness + 1) / 2 : thickness);
    if (box.shape) draw_keypoints(rgb, box, limbs, thickness);
  }
  std::vector<Plate> plates = place_captions(boxes, edge, rgb.size());
  if (plates.empty()) plates = place_legend(boxes, edge, rgb.size());
  for (const auto& [plate, place] : plates) plate(cv::Rect({}, place.size())).copyTo(rgb(place));
}

}  // namespace

std::vector<std::pair<Point, Point>> shown_limbs(const std::vector<Keypoint>& keypoints,
                                                 const std::vector<int>& limbs) {
  const auto shows = [&](int point) { return point < std::ssize(keypoints) && is_shown(keypoints[point]); };
  std::vector<std::pair<Point, Point>> shown;
  for (size_t end = 0; end < limbs.size(); end += 2) {
    if (shows(limbs[end]) && shows(limbs[end + 1]))
      shown.emplace_back(keypoints[limbs[end]].at, keypoints[limbs[end + 1]].at);
  }
  return shown;
}

cv::Rect pixels_touched(const Box& box) {
  return {cv::Point(cvFloor(box.x1), cvFloor(box.y1)), cv::Point(cvCeil(box.x2), cvCeil(box.y2))};
}

void draw_detections(cv::Mat& rgb, const std::vector<Detection>& detections,
                     const std::vector<ClassInfo>& classes, const std::vector<int>& limbs) {
  std::vector<Detection> rising = detections;
  std::ranges::stable_sort(rising, {}, &Detection::score);
  std::vector<LabelledBox> boxes;
  boxes.reserve(rising.size());
  for (const auto& [box, score, label, shape] : rising)
    boxes.push_back({box, label, classes.at(label).name, fmt::format(" {:.2f}", score), shape});
  draw_boxes(rgb, std::move(boxes), Edge::kTop, limbs);
}

void draw_objects(cv::Mat& rgb, const std::vector<Object>& objects, const std::vector<ClassInfo>& classes,
                  const std::vector<int>& limbs) {
  std::vector<LabelledBox> boxes;
  boxes.reserve(objects.size());
  for (const Object& object : objects) {
    std::string name = classes.at(object.label).name;
    if (object.ignored()) name += object.crowd ? " (crowd)" : " (difficult)";
    boxes.push_back({object.box(), object.label, name, "", object.shape, object.ignored()});
  }
  draw_boxes(rgb, std::move(boxes), Edge::kBottom, limbs);
}

void write_image(const fs::path& file, const cv::Mat& rgb, std::string_view note) {
  const std::string extension = extension_of(file.native());
  if (extension != "png" && extension != "jpg")
    throw InputError("{}: names no image format that can be written; end it in .jpg or .png", file.string());
  if (extension == "jpg" && std::max(rgb.cols, rgb.rows) > kLongestJpegSide)
    throw InputError("{}: JPEG cannot hold an image of {} x {}; use .png", file.string(), rgb.cols, rgb.rows);
  std::string encoded = extension == "png" ? encode_png(rgb) : encode_jpeg(rgb, kDrawingQuality);
  mark_as_drawing(encoded, note);
  write_file(file, encoded);
}

}  // namespace frcnn
