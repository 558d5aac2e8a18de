#include "data/image_header.h"

#include <cstdlib>

#include "common/error.h"
#include "data/image_jpeg.h"
#include "data/limits.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace frcnn;
  constexpr int64_t kMostDecodedPixels = 1 << 16;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const ImageHeader header = parse_image_header(bytes, "input");
  const int64_t pixels = int64_t{header.stored.width} * header.stored.height;
  if (pixels < 1 || pixels > kMaxImagePixels || header.orientation_offset >= size) std::abort();
  if (header.format == ImageFormat::kJpeg && pixels <= kMostDecodedPixels) {
    if (decode_jpeg(bytes, header.stored, "input").channels() != 3) std::abort();
  }
  return 0;
} catch (const frcnn::InputError&) {
  return 0;
}
