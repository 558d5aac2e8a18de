// What happens when libfrcnn_ops.so is loaded. LibTorch's C++ interface changes with each minor release, so
// nothing of it is touched before its version has been read through the stable C interface.

#include <dlfcn.h>
#include <torch/headeronly/version.h>

#include <cstdint>
#include <cstdio>

#include "ops/python/operators.h"

namespace frcnn {
namespace {

constexpr int kMinorShift = 48;

// The major version above the minor one, a byte each; 0 for a release too old to say.
unsigned running_version() {
  const auto version = reinterpret_cast<uint64_t (*)()>(dlsym(RTLD_DEFAULT, "aoti_torch_abi_version"));
  return version != nullptr ? static_cast<unsigned>(version() >> kMinorShift) : 0;
}

// An exception cannot leave a library's initialiser, so a mismatch is printed.
__attribute__((constructor)) void on_load() {
  const unsigned running = running_version();
  if (running == (TORCH_VERSION_MAJOR << 8 | TORCH_VERSION_MINOR)) {
    register_operators();
    return;
  }
  char found[32] = "an older one";
  if (running != 0) std::snprintf(found, sizeof(found), "torch %u.%u", running >> 8, running & 0xffU);
  std::fprintf(
      stderr,
      "libfrcnn_ops.so was built for torch %d.%d but is loaded into %s, so torch.ops.frcnn stays empty. "
      "Build it again with FRCNN_TORCH_ROOT set to this torch's folder.\n",
      TORCH_VERSION_MAJOR, TORCH_VERSION_MINOR, found);
}

}  // namespace
}  // namespace frcnn
