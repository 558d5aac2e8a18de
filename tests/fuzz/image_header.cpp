#include "data/images/image_header.h"

#include <cstdlib>

#include "common/error.h"
#include "data/files/limits.h"
#include "data/images/images.h"
#include "tests/support/support.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace frcnn;
  constexpr int64_t kMostDecodedPixels = 1 << 16;
  static const TempDir folder;
  const std::string file = folder.write("image", {reinterpret_cast<const char*>(data), size});
  const ImageHeader header = read_image_header(file);
  const int64_t pixels = int64_t{header.stored.width} * header.stored.height;
  if (pixels < 1 || pixels > kMaxImagePixels) std::abort();
  if (pixels <= kMostDecodedPixels && read_image(file, 0).channels() != 3) std::abort();
  return 0;
} catch (const frcnn::InputError&) {
  return 0;
}
