#include <cstdint>

#include "common/error.h"
#include "detection/config/detectron2.h"
#include "tests/support/support.h"

// Whatever is accepted must be a config that can be saved and read again.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace frcnn;
  static const TempDir folder;
  std::string saved;
  try {
    const Detectron2Settings settings(
        folder.write("config.yaml", {reinterpret_cast<const char*>(data), size}));
    saved = to_yaml(from_detectron2(settings).config);
  } catch (const InputError&) {
    return 0;
  }
  parse_config(saved, "saved");
  return 0;
}
