// The parts of the report that show images: the worst ones, and cut-outs of suspect labels.

#include <opencv2/imgproc.hpp>

#include <algorithm>

#include "common/error.h"
#include "common/parallel.h"
#include "common/text.h"
#include "data/dataset/corners.h"
#include "data/images/encode.h"
#include "data/images/images.h"
#include "data/images/mask_pixels.h"
#include "detection/eval/errors.h"
#include "detection/report/draw.h"
#include "detection/report/html.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

constexpr size_t kImagesShown = 12;
constexpr int kLongestSide = 640;
constexpr int kCutoutSide = 224;
constexpr int kJpegQuality = 80;
constexpr double kCaptionsInLongestSide = 50;

// A kind of box, which a checkbox shows or hides. The page's styles know the names.
struct Layer {
  const char* name;
  const char* meaning;
  bool captioned;  // The others have a tooltip only, which leaves room for the mistakes.
};

constexpr Layer kFound{"found", "object found", false};
constexpr Layer kUnfound{"unfound", "object not found", true};
constexpr Layer kIgnored{"ignored", "crowd or difficult", false};
constexpr Layer kCorrect{"correct", "correct detection", false};
constexpr Layer kFalse{"false", "false detection", true};

double font_size(cv::Size frame) { return std::max(frame.width, frame.height) / kCaptionsInLongestSide; }

// Its outlines, as far as the thumbnail can show them.
std::string mask_svg(const Segmentation* mask, cv::Size frame) {
  if (mask == nullptr) return {};
  std::string path;
  for (const Polygon& outline : outlines_of(mask->pixels())) {
    std::vector<cv::Point2f> points, kept;
    for (const Point at : outline) points.emplace_back(at.x, at.y);
    cv::approxPolyDP(points, kept, 0.5 * std::max({frame.width, frame.height, kLongestSide}) / kLongestSide,
                     /*closed=*/true);
    for (char move = 'M'; const cv::Point2f& at : kept)
      path += fmt::format("{}{} {}", std::exchange(move, ' '), at.x, at.y);
    path += 'Z';
  }
  return fmt::format(R"(<path d="{}"/>)", path);
}

std::string keypoints_svg(const std::vector<Keypoint>& keypoints, const std::vector<int>& limbs,
                          cv::Size frame) {
  std::string svg;
  for (const auto& [from, to] : shown_limbs(keypoints, limbs))
    svg += fmt::format(R"(<path d="M{:.1f} {:.1f} {:.1f} {:.1f}"/>)", from.x, from.y, to.x, to.y);
  for (const Keypoint& point : keypoints) {
    if (is_shown(point))
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{:.1f}" fill="currentColor"/>)", point.at.x,
                         point.at.y, font_size(frame) / 5);
  }
  return svg;
}

std::string outline_svg(const Box& box, const SharedShape& shape) {
  if (!has_corners(shape))
    return fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)", box.x1, box.y1,
                       box.width(), box.height());
  std::string points;
  for (const Point at : shape->corners) points += fmt::format(" {:.1f},{:.1f}", at.x, at.y);
  return fmt::format(R"(<polygon points="{}"/>)", points);
}

std::string box_svg(const Box& whole, const SharedShape& shape, const std::vector<int>& limbs, cv::Size frame,
                    const Layer& layer, const std::string& caption, const std::string& detail) {
  const Box box = clip(whole, {frame.height, frame.width});
  std::string svg =
      fmt::format(R"(<g class="{}"><title>{}: {}</title>)", layer.name, escape_html(caption), detail);
  svg += outline_svg(box, shape) + mask_svg(mask_of(shape), frame);
  if (shape) svg += keypoints_svg(shape->keypoints, limbs, frame);
  if (layer.captioned) {
    // To stay in the image a caption runs towards the middle. It lies below an object and above a detection.
    const bool on_left = box.x1 + box.x2 < static_cast<float>(frame.width);
    const double height = font_size(frame);
    const double baseline = &layer == &kUnfound ? std::min(box.y2 + height, frame.height - 0.3 * height)
                                                : std::max(box.y1 - 0.3 * height, height);
    svg += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", on_left ? box.x1 : box.x2,
                       baseline, on_left ? "start" : "end", escape_html(caption));
  }
  return svg + "</g>";
}

std::string boxes_svg(const ReportInput& input, size_t index, cv::Size frame) {
  const ImageRecord& record = input.split.images[index];
  const ImageRecord image = as_measured(record, input.evaluation.measure);
  const Overlap& overlap = input.evaluation.overlap;
  const std::vector<Result>& results = input.results[index];
  const ImageErrors errors = analyse_errors(
      image.objects, results,
      match_image(image, results, input.classes.size(), input.evaluation.max_detections, overlap),
      input.evaluation.outcome_threshold, static_cast<int>(input.classes.size()), overlap);
  std::string svg;
  for (size_t i = 0; i < image.objects.size(); ++i) {
    const Object& object = image.objects[i];
    const Layer* layer = errors.found[i] ? &kFound : &kUnfound;
    if (object.ignored()) layer = &kIgnored;
    svg += box_svg(object.box(), record.objects[i].shape, input.limbs, frame, *layer,
                   input.classes[object.label].name, layer->meaning);
  }
  for (const JudgedResult& judged : errors.judged) {
    const Result& result = results[judged.result];
    const auto error = std::ranges::find(kErrorFields, judged.kind, &ErrorField::count);
    const bool is_false = error != kErrorFields.end();
    svg += box_svg(Object{result.x, result.y, result.width, result.height}.box(), result.shape, input.limbs,
                   frame, is_false ? kFalse : kCorrect,
                   fmt::format("{} {:.2f}", input.classes[result.label].name, result.score),
                   is_false ? error->title : kCorrect.meaning);
  }
  return svg;
}

std::string jpeg_url(const cv::Mat& rgb) { return data_url("image/jpeg", encode_jpeg(rgb, kJpegQuality)); }

std::string thumbnail_url(cv::Mat rgb) {
  const double scale = static_cast<double>(kLongestSide) / std::max(rgb.cols, rgb.rows);
  if (scale < 1) {
    const cv::Size size(std::max(1, cvRound(rgb.cols * scale)), std::max(1, cvRound(rgb.rows * scale)));
    cv::resize(rgb, rgb, size, 0, 0, cv::INTER_AREA);
  }
  return jpeg_url(rgb);
}

std::string photo_html(const ReportInput& input, size_t index) {
  const InputImage image =
      read_input_image(input.split.images[index],
                       {.short_side = kLongestSide, .max_side = kLongestSide, .bit_depth = input.bit_depth});
  const cv::Size full(image.full.width, image.full.height);
  return fmt::format(R"(<svg class="photo" viewBox="0 0 {0} {1}" font-size="{2:.2f}">)"
                     R"(<image width="{0}" height="{1}" preserveAspectRatio="none" href="{3}"/>{4}</svg>)",
                     full.width, full.height, font_size(full), thumbnail_url(image.rgb),
                     boxes_svg(input, index, full));
}

// A square around the detection, with the labelled boxes that lie in it.
std::string cutout_html(const ReportInput& input, const SuspectLabel& suspect) {
  const ImageRecord& record = input.split.images[suspect.image];
  const InputImage image =
      read_input_image(record, {.short_side = 2048, .max_side = 4096, .bit_depth = input.bit_depth});
  const Result& result = suspect.result;
  const double side = 2 * std::max({result.width, result.height, 16.0});
  const double left = result.x + (result.width - side) / 2, top = result.y + (result.height - side) / 2;
  const double scale = kCutoutSide / side, reduction = 1.0 * image.full.width / image.rgb.cols;
  cv::Mat cutout;
  cv::warpAffine(image.rgb, cutout,
                 cv::Matx23d(scale * reduction, 0, -left * scale, 0, scale * reduction, -top * scale),
                 {kCutoutSide, kCutoutSide}, cv::INTER_LINEAR, cv::BORDER_CONSTANT, cv::Scalar::all(128));
  std::string boxes;
  const auto add_box = [&](const char* layer, const auto& box) {
    boxes += fmt::format(R"(<g class="{}"><rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/></g>)",
                         layer, (box.x - left) * scale, (box.y - top) * scale, box.width * scale,
                         box.height * scale);
  };
  for (const Object& object : record.objects) {
    if (intersection(object.box(), Object{left, top, side, side}.box()) > 0) add_box("found", object);
  }
  add_box("false", result);
  return fmt::format(
      R"(<svg class="photo" viewBox="0 0 {0} {0}"><image width="{0}" height="{0}" href="{1}"/>{2}</svg>)",
      kCutoutSide, jpeg_url(cutout), boxes);
}

// If the image cannot be read, the error stands in place of what `draw` gives.
std::string figure_html(const std::string& file_name, const std::string& caption,
                        const std::function<std::string()>& draw) {
  std::string photo;
  try {
    photo = draw();
  } catch (const InputError& error) {
    photo = fmt::format("<p>{}</p>", escape_html(error.what()));
  }
  return fmt::format(R"(<figure class="card">{}<figcaption><b>{}</b><br>{}</figcaption></figure>)", photo,
                     escape_html(file_name), caption);
}

std::string worst_image_figure(const ReportInput& input, size_t index) {
  const Outcomes& outcomes = input.evaluation.per_image[index];
  std::vector<std::string> errors;
  for (const ErrorField& field : kErrorFields) {
    if (outcomes.*field.count > 0) errors.push_back(fmt::format("{} {}", outcomes.*field.count, field.title));
  }
  return figure_html(
      fs::path(input.split.images[index].path).filename(),
      fmt::format("Found {} of {}; {}", outcomes.correct, outcomes.objects, join(errors, ", ")),
      [&] { return photo_html(input, index); });
}

std::string suspect_figure(const ReportInput& input, const SuspectLabel& suspect) {
  const auto name = [&](int label) { return escape_html(input.classes[label].name); };
  const Result& result = suspect.result;
  const std::string caption =
      fmt::format("{} {:.2f} at {:.0f}, {:.0f}: {}", name(result.label), result.score, result.x, result.y,
                  suspect.labelled ? "labelled " + name(*suspect.labelled) : "no box");
  return figure_html(suspect.file_name, caption, [&] { return cutout_html(input, suspect); });
}

// The first few of `count` figures.
std::string first_figures(size_t count, const std::function<std::string(size_t)>& figure) {
  std::vector<std::string> figures(std::min(count, kImagesShown));
  parallel_for_each(figures.size(), [&](size_t rank) { figures[rank] = figure(rank); });
  return join(figures, "\n");
}

}  // namespace

std::string worst_images_html(const ReportInput& input) {
  const std::vector<Outcomes>& per_image = input.evaluation.per_image;
  std::vector<size_t> worst;
  for (size_t index = 0; index < per_image.size(); ++index) {
    if (per_image[index].mistakes() > 0) worst.push_back(index);
  }
  if (worst.empty()) return "";
  std::ranges::stable_sort(worst, std::greater{}, [&](size_t index) { return per_image[index].mistakes(); });

  const auto figure = [&](size_t rank) { return worst_image_figure(input, worst[rank]); };
  std::string switches;
  for (const Layer& layer : {kUnfound, kFalse, kCorrect, kFound, kIgnored}) {
    switches +=
        fmt::format(R"(<input type="checkbox" id="{0}" checked><label for="{0}" class="{0}">{1}</label>)",
                    layer.name, layer.meaning);
  }
  return fmt::format(R"(<div>{}<div class="grid photos">{}</div></div>)", switches,
                     first_figures(worst.size(), figure));
}

std::string suspect_labels_html(const ReportInput& input) {
  const std::vector<SuspectLabel>& suspects = input.evaluation.suspect_labels;
  if (suspects.empty()) return "";
  const auto figure = [&](size_t rank) { return suspect_figure(input, suspects[rank]); };
  return fmt::format(R"(<div class="grid cutouts">{}</div>)", first_figures(suspects.size(), figure));
}

}  // namespace frcnn
