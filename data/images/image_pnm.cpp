#include <opencv2/imgproc.hpp>

#include "common/error.h"
#include "data/images/decoders.h"

namespace frcnn {

cv::Mat decode_pnm(std::string_view bytes, const ImageHeader& header, const std::string& path) {
  const int channels = bytes.starts_with("P6") ? 3 : 1;
  cv::Mat pixels(header.stored.height, header.stored.width,
                 CV_MAKETYPE(header.bits == 16 ? CV_16U : CV_8U, channels));
  const size_t size = pixels.total() * pixels.elemSize();
  if (header.pixels_at + size > bytes.size()) throw InputError("{}: is truncated", path);
  bytes.copy(pixels.ptr<char>(), size, header.pixels_at);
  if (header.bits == 16) {
    for (uint16_t& value : cv::Mat1w(pixels.reshape(1))) value = __builtin_bswap16(value);
  }
  if (channels == 1) cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2RGB);
  return pixels;
}

}  // namespace frcnn
