#include <cstdlib>

#include "common/error.h"
#include "detection/io/torch_file.h"
#include "tests/support/support.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) try {
  using namespace frcnn;
  static const TempDir folder;
  const fs::path file = folder.write("weights.pkl", {reinterpret_cast<const char*>(data), size});
  const TensorMap tensors = is_torch_file(file) ? read_torch_file(file) : read_safetensors(file).tensors;
  for (const auto& [name, tensor] : tensors) {
    if (byte_count(tensor.type, tensor.shape) != tensor.bytes.size()) std::abort();
  }
  return 0;
} catch (const frcnn::InputError&) {
  return 0;
}
