#include "detection/config/config.h"

#include <cstdint>
#include <cstdlib>

#include "common/error.h"

// Whatever is accepted must be saved as a config that means the same.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace frcnn;
  std::string saved;
  try {
    saved = to_yaml(parse_config(std::string(reinterpret_cast<const char*>(data), size), "input"));
  } catch (const InputError&) {
    return 0;
  }
  if (to_yaml(parse_config(saved, "saved")) != saved) std::abort();
  return 0;
}
