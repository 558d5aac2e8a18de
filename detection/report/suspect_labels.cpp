#include <fmt/core.h>
#include <opencv2/imgproc.hpp>

#include "common/error.h"
#include "common/parallel.h"
#include "data/images/images.h"
#include "detection/report/draw.h"
#include "detection/report/html.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

constexpr size_t kShown = 12;
constexpr int kSide = 224;
constexpr int kJpegQuality = 80;

// A square around the detection, with the labelled boxes that lie in it.
std::string cutout_html(const ReportInput& input, const SuspectLabel& suspect) {
  const ImageRecord& record = input.split.images[suspect.image];
  const InputImage image =
      read_input_image(record, {.short_side = 2048, .max_side = 4096, .bit_depth = input.bit_depth});
  const Result& result = suspect.result;
  const double side = 2 * std::max({result.width, result.height, 16.0});
  const double left = result.x + (result.width - side) / 2, top = result.y + (result.height - side) / 2;
  const double scale = kSide / side, reduction = 1.0 * image.full.width / image.rgb.cols;
  cv::Mat cutout;
  cv::warpAffine(image.rgb, cutout,
                 cv::Matx23d(scale * reduction, 0, -left * scale, 0, scale * reduction, -top * scale),
                 {kSide, kSide}, cv::INTER_LINEAR, cv::BORDER_CONSTANT, cv::Scalar::all(128));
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
      kSide, data_url("image/jpeg", encode_image(cutout, ".jpg", kJpegQuality)), boxes);
}

std::string figure_html(const ReportInput& input, const SuspectLabel& suspect) {
  std::string picture;
  try {
    picture = cutout_html(input, suspect);
  } catch (const InputError& error) {
    picture = fmt::format("<p>{}</p>", escape_html(error.what()));
  }
  return fmt::format(
      R"(<figure class="card">{}<figcaption><b>{}</b><br>{} {:.2f} at {:.0f}, {:.0f}: {}</figcaption></figure>)",
      picture, escape_html(suspect.file_name), escape_html(input.classes[suspect.result.label].name),
      suspect.result.score, suspect.result.x, suspect.result.y,
      suspect.labelled ? "labelled " + escape_html(input.classes[*suspect.labelled].name) : "no box");
}

}  // namespace

std::string suspect_labels_html(const ReportInput& input) {
  const std::vector<SuspectLabel>& suspects = input.evaluation.suspect_labels;
  std::vector<std::string> figures(std::min(suspects.size(), kShown));
  parallel_for_each(figures.size(),
                    [&](size_t place) { figures[place] = figure_html(input, suspects[place]); });
  return figures.empty() ? "" : fmt::format(R"(<div class="grid cutouts">{}</div>)", join(figures, "\n"));
}

}  // namespace frcnn
