#include "data/drawing_mark.h"

#include <opencv2/core.hpp>

#include "common/error.h"
#include "data/images.h"

namespace frcnn {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kAfterJfif = 20;
constexpr size_t kAfterPngHeader = 33;
constexpr std::string_view kJpegComment = "\xff\xfe\0\020Drawn by frcnn"sv;
constexpr std::string_view kPngText =
    "\0\0\0\026tEXtComment\0Drawn by frcnn\xa4\x65\xc0\x66"sv;  // with its CRC

bool holds(std::string_view head, size_t offset, std::string_view bytes) {
  return head.size() > offset && head.substr(offset).starts_with(bytes);
}

}  // namespace

void mark_as_drawing(std::string& encoded) {
  if (holds(encoded, 6, "JFIF")) encoded.insert(kAfterJfif, kJpegComment);
  if (holds(encoded, 1, "PNG")) encoded.insert(kAfterPngHeader, kPngText);
}

bool has_drawing_mark(std::string_view head) {
  return holds(head, kAfterJfif, kJpegComment) || holds(head, kAfterPngHeader, kPngText);
}

bool is_unmarked_drawing(const std::string& file, std::string_view head, const std::string& source) {
  // No metadata, and then the quantisation of quality 92, or RGB and zlib's header for its fastest level.
  constexpr size_t kZlibFlags = kAfterPngHeader + 9;
  constexpr int kJpegNoise = 24;
  const bool is_jpeg = holds(head, kAfterJfif, "\xff\xdb\0C\0\3\2\2\2\2\2\3\2\2\2\3\3\3\3\4\6"sv);
  const bool is_png = holds(head, 24, "\10\2") && holds(head, kAfterPngHeader + 4, "IDAT") &&
                      head.size() > kZlibFlags && (head[kZlibFlags] & 0xc0) == 0;
  if (!is_jpeg && !is_png) return false;
  try {
    cv::Mat drawn = read_image(file, 0);
    const cv::Mat shown = read_image(source, 0);
    if (drawn.size() != shown.size()) return false;
    cv::absdiff(drawn, shown, drawn);
    return cv::countNonZero(drawn.reshape(1) > (is_jpeg ? kJpegNoise : 0)) < 3 * drawn.rows * drawn.cols / 2;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace frcnn
