#include "detection/report/draw.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <pango/pangocairo.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <mutex>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/images/drawing_mark.h"

namespace frcnn {
namespace {

constexpr int kJpegQuality = 92;

enum class Edge { kTop, kBottom };

struct LabelledBox {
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

// One line of text in any script that the system's fonts have, as 8-bit coverage. A character that they lack
// shows as its code, with one warning.
cv::Mat render_caption(const std::string& text, int pixels_high) {
  constexpr int kLongestInHeights = 24;
  const std::unique_ptr<PangoContext, void (*)(void*)> context(
      pango_font_map_create_context(pango_cairo_font_map_get_default()), g_object_unref);
  const std::unique_ptr<PangoLayout, void (*)(void*)> layout(pango_layout_new(context.get()), g_object_unref);
  PangoFontDescription* font =
      pango_font_description_from_string(fmt::format("sans-serif {}px", pixels_high).c_str());
  pango_layout_set_font_description(layout.get(), font);
  pango_font_description_free(font);
  pango_layout_set_auto_dir(layout.get(), FALSE);
  pango_layout_set_width(layout.get(), kLongestInHeights * pixels_high * PANGO_SCALE);
  pango_layout_set_ellipsize(layout.get(), PANGO_ELLIPSIZE_MIDDLE);
  pango_layout_set_text(layout.get(), printable(text).c_str(), -1);
  if (pango_layout_get_unknown_glyphs_count(layout.get()) > 0) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      log_warning("no font has all the characters of '{}'; install one that does, such as Noto",
                  printable(text));
    });
  }

  cv::Size size;
  pango_layout_get_pixel_size(layout.get(), &size.width, &size.height);
  cv::Mat coverage =
      cv::Mat::zeros(size.height, cairo_format_stride_for_width(CAIRO_FORMAT_A8, size.width), CV_8U);
  cairo_surface_t* surface = cairo_image_surface_create_for_data(coverage.data, CAIRO_FORMAT_A8, size.width,
                                                                 size.height, coverage.cols);
  cairo_t* painter = cairo_create(surface);
  pango_cairo_show_layout(painter, layout.get());
  cairo_destroy(painter);
  cairo_surface_destroy(surface);
  return coverage.colRange(0, size.width);
}

void draw_caption(cv::Mat& rgb, const LabelledBox& labelled, const cv::Rect& box, Edge edge, double scale) {
  // Among many small objects, captions that followed the image alone would hide them.
  const double height = std::min(13 * scale, 0.25 * std::max(box.width, box.height));
  cv::Mat text = render_caption(labelled.caption, cvRound(std::max(height, 11.0)));
  const int margin = text.rows / 6;
  cv::copyMakeBorder(text, text, 0, 0, margin, margin, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED);
  cv::Rect plate({}, text.size());
  plate.x = std::max(0, std::min(box.x, rgb.cols - plate.width));
  plate.y = edge == Edge::kTop ? box.y - plate.height : box.br().y;
  plate.y = std::max(0, std::min(plate.y, rgb.rows - plate.height));
  plate &= cv::Rect({}, rgb.size());
  cv::Mat light;
  cv::cvtColor(255 - text(cv::Rect({}, plate.size())), light, cv::COLOR_GRAY2RGB);
  cv::multiply(light, class_colour(labelled.label), rgb(plate), 1.0 / 255);
}

// Later boxes lie on top, and all captions above all lines.
void draw_boxes(cv::Mat& rgb, const std::vector<LabelledBox>& boxes, Edge edge) {
  const double scale = std::sqrt(static_cast<double>(rgb.total())) / 600;
  std::vector<std::pair<const LabelledBox*, cv::Rect>> drawn;
  for (const LabelledBox& labelled : boxes) {
    const Box box = clip(labelled.box, {rgb.rows, rgb.cols});
    if (!(box.width() > 0 && box.height() > 0)) continue;
    const cv::Rect pixels = pixels_touched(box);
    const int thickness =
        std::max(1, cvRound(std::min(2 * scale, std::max(pixels.width, pixels.height) / 16.0)));
    cv::rectangle(rgb, pixels, class_colour(labelled.label),
                  labelled.faint ? (thickness + 1) / 2 : thickness);
    drawn.emplace_back(&labelled, pixels);
  }
  for (const auto& [labelled, pixels] : drawn) draw_caption(rgb, *labelled, pixels, edge, scale);
}

}  // namespace

cv::Rect pixels_touched(const Box& box) {
  return {cv::Point(cvFloor(box.x1), cvFloor(box.y1)), cv::Point(cvCeil(box.x2), cvCeil(box.y2))};
}

void draw_detections(cv::Mat& rgb, const std::vector<Detection>& detections,
                     const std::vector<ClassInfo>& classes) {
  std::vector<Detection> rising = detections;
  std::ranges::stable_sort(rising, {}, &Detection::score);
  std::vector<LabelledBox> boxes;
  boxes.reserve(rising.size());
  for (const auto& [box, score, label, shape] : rising) {
    boxes.push_back({box, label, fmt::format("{} {:.2f}", classes.at(label).name, score)});
  }
  draw_boxes(rgb, boxes, Edge::kTop);
}

void draw_objects(cv::Mat& rgb, const std::vector<Object>& objects, const std::vector<ClassInfo>& classes) {
  std::vector<LabelledBox> boxes;
  boxes.reserve(objects.size());
  for (const Object& object : objects) {
    std::string caption = classes.at(object.label).name;
    if (object.ignored()) caption += object.crowd ? " (crowd)" : " (difficult)";
    boxes.push_back({object.box(), object.label, caption, object.ignored()});
  }
  draw_boxes(rgb, boxes, Edge::kBottom);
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
