#include "detection/report/caption.h"

#include <fontconfig/fontconfig.h>
#include <opencv2/imgproc.hpp>
#include <pango/pangocairo.h>

#include <memory>
#include <mutex>

#include "common/log.h"
#include "common/text.h"
#include "data/files/module.h"

namespace frcnn {
namespace {

// The wheel has its own copy of Fontconfig, with a config and a font for systems that have neither.
void use_bundled_fonts() {
  const fs::path file = own_file().parent_path().parent_path() / "fonts/fonts.conf";
  if (!fs::exists(file)) return;
  const std::unique_ptr<FcConfig, void (*)(FcConfig*)> config(FcConfigCreate(), FcConfigDestroy);
  FcConfigParseAndLoad(config.get(), reinterpret_cast<const FcChar8*>(file.c_str()), FcTrue);
  FcConfigSetCurrent(config.get());
}

cv::Mat text_coverage(const std::string& text, int pixels_high) {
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

}  // namespace

cv::Mat render_caption(const std::string& text, int pixels_high, const cv::Scalar& colour) {
  static std::once_flag has_fonts;
  std::call_once(has_fonts, use_bundled_fonts);
  cv::Mat plate = text_coverage(text, pixels_high);
  const int margin = plate.rows / 6;
  cv::copyMakeBorder(plate, plate, 0, 0, margin, margin, cv::BORDER_CONSTANT | cv::BORDER_ISOLATED);
  cv::cvtColor(255 - plate, plate, cv::COLOR_GRAY2RGB);
  cv::multiply(plate, colour, plate, 1.0 / 255);
  return plate;
}

}  // namespace frcnn
