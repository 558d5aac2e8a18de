#include <webp/decode.h>

#include "common/error.h"
#include "data/images/decoders.h"

namespace frcnn {

cv::Mat decode_webp(std::string_view bytes, ImageSize size, const std::string& path) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data, bytes.size(), &features) == VP8_STATUS_OK &&
      size == ImageSize{features.height, features.width}) {
    cv::Mat pixels(size.height, size.width, features.has_alpha != 0 ? CV_8UC4 : CV_8UC3);
    const auto decode = features.has_alpha != 0 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode(data, bytes.size(), pixels.data, pixels.step[0] * size.height,
               static_cast<int>(pixels.step[0])) != nullptr)
      return pixels;
  }
  throw InputError("{}: is truncated or corrupt", path);
}

}  // namespace frcnn
