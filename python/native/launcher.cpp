// The `frcnn` command of the Python package. The package names the libraries to load, those of the user's
// torch first and ours last. They stay out of the global scope, where the wheel's bundled libraries would
// take the place of those that the system's FFmpeg needs.

#include <dlfcn.h>
#include <sys/prctl.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include "python/native/c_api.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory for these few paths can escape.
int main(int argc, char** argv) {
  if (std::getenv("FRCNN_STOPS_WITH_PARENT") != nullptr) prctl(PR_SET_PDEATHSIG, SIGTERM);
  unsetenv("FRCNN_STOPS_WITH_PARENT");  // Ranks have their own rule.

  const char* paths = std::getenv("FRCNN_LIBRARIES");
  std::istringstream lines(paths != nullptr ? paths : "");
  void* library = nullptr;
  for (std::string path; std::getline(lines, path);) {
    library = dlopen(path.c_str(), RTLD_LAZY);
    if (library != nullptr) continue;
    std::fprintf(stderr, "error: %s\n", dlerror());
    return 1;
  }
  if (void* entry = library != nullptr ? dlsym(library, "frcnn_main") : nullptr)
    return reinterpret_cast<decltype(&frcnn_main)>(entry)(argc, argv);
  std::fputs("error: start this program as `frcnn`, or as `python -m frcnn`\n", stderr);
  return 2;
}
