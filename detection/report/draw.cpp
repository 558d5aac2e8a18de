#include "detection/report/draw.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "data/images/drawing_mark.h"
#include "detection/report/caption.h"

namespace frcnn {
namespace {

constexpr int kJpegQuality = 92;

enum class Edge { kTop, kBottom };

struct Mark {
  Box box;
  int label;
  std::string caption;
  bool faint = false;
};

// Light colours, under black text. Steps of the golden ratio keep neighbouring labels apart in hue.
cv::Scalar class_colour(int label) {
  const double hue = 0.61803398875 * label + 0.13;
  const auto channel = [&](double phase) { return 170 + 85 * std::cos(2 * CV_PI * (hue - phase)); };
  return {channel(0), channel(1.0 / 3), channel(2.0 / 3)};
}

void draw_caption(cv::Mat& rgb, const Mark& mark, const cv::Rect& box, Edge edge, double scale) {
  // Among many small objects, captions that followed the image alone would hide them.
  const double height = std::min(13 * scale, 0.25 * std::max(box.width, box.height));
  cv::Mat text = render_caption(mark.caption, cvRound(std::max(height, 11.0)));
  const int margin = text.rows / 6;
  cv::copyMakeBorder(text, text, 0, 0, margin, margin, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED);
  cv::Rect plate({}, text.size());
  plate.x = std::max(0, std::min(box.x, rgb.cols - plate.width));
  plate.y = edge == Edge::kTop ? box.y - plate.height : box.br().y;
  plate.y = std::max(0, std::min(plate.y, rgb.rows - plate.height));
  plate &= cv::Rect({}, rgb.size());
  cv::Mat light;
  cv::cvtColor(255 - text(cv::Rect({}, plate.size())), light, cv::COLOR_GRAY2RGB);
  cv::multiply(light, class_colour(mark.label), rgb(plate), 1.0 / 255);
}

// Later marks lie on top, and all captions above all lines.
void draw_marks(cv::Mat& rgb, const std::vector<Mark>& marks, Edge edge) {
  const double scale = std::sqrt(static_cast<double>(rgb.total())) / 600;
  std::vector<std::pair<const Mark*, cv::Rect>> drawn;
  for (const Mark& mark : marks) {
    const Box box = clip(mark.box, {rgb.rows, rgb.cols});
    if (!(box.width() > 0 && box.height() > 0)) continue;
    const cv::Rect pixels = pixels_touched(box);
    const int thickness =
        std::max(1, cvRound(std::min(2 * scale, std::max(pixels.width, pixels.height) / 16.0)));
    cv::rectangle(rgb, pixels, class_colour(mark.label), mark.faint ? (thickness + 1) / 2 : thickness);
    drawn.emplace_back(&mark, pixels);
  }
  for (const auto& [mark, pixels] : drawn) draw_caption(rgb, *mark, pixels, edge, scale);
}

}  // namespace

cv::Rect pixels_touched(const Box& box) {
  return {cv::Point(cvFloor(box.x1), cvFloor(box.y1)), cv::Point(cvCeil(box.x2), cvCeil(box.y2))};
}

void draw_detections(cv::Mat& rgb, const std::vector<Detection>& detections,
                     const std::vector<ClassInfo>& classes) {
  std::vector<Detection> rising = detections;
  std::ranges::stable_sort(rising, {}, &Detection::score);
  std::vector<Mark> marks;
  marks.reserve(rising.size());
  for (const auto& [box, score, label] : rising) {
    marks.push_back({box, label, fmt::format("{} {:.2f}", classes.at(label).name, score)});
  }
  draw_marks(rgb, marks, Edge::kTop);
}

void draw_objects(cv::Mat& rgb, const std::vector<Object>& objects, const std::vector<ClassInfo>& classes) {
  std::vector<Mark> marks;
  marks.reserve(objects.size());
  for (const Object& object : objects) {
    std::string caption = classes.at(object.label).name;
    if (object.ignored()) caption += object.crowd ? " (crowd)" : " (difficult)";
    marks.push_back({object.box(), object.label, caption, object.ignored()});
  }
  draw_marks(rgb, marks, Edge::kBottom);
}

std::string encode_image(const cv::Mat& rgb, const std::string& extension, int quality) {
  cv::Mat bgr;
  cv::cvtColor(rgb, bgr, cv::COLOR_RGB2BGR);
  std::vector<uchar> bytes;
  if (!cv::imencode(extension, bgr, bytes, {cv::IMWRITE_JPEG_QUALITY, quality})) {
    throw RunError("an image of {} x {} cannot be encoded as {}", rgb.cols, rgb.rows, extension);
  }
  return {bytes.begin(), bytes.end()};
}

void write_image(const fs::path& file, const cv::Mat& rgb, std::string_view note) {
  const std::string extension = file.extension().string();
  if (!cv::haveImageWriter(extension)) {
    throw InputError("{}: names no image format that can be written; end it in .jpg or .png", file.string());
  }
  try {
    std::string encoded = encode_image(rgb, extension, kJpegQuality);
    mark_as_drawing(encoded, note);
    write_file(file, encoded);
  } catch (const cv::Exception&) {
    throw InputError("{}: this format cannot hold an image of {} x {}; use .png", file.string(), rgb.cols,
                     rgb.rows);
  }
}

}  // namespace frcnn
