#include "data/files/module.h"

#include <dlfcn.h>
#include <link.h>

#include "common/error.h"
#include "common/files.h"

namespace frcnn {
namespace {

// The program or the shared library that this code was linked into.
fs::path own_file() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(own_file), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  return fs::canonical(*map->l_name != '\0' ? map->l_name : "/proc/self/exe");
}

}  // namespace

void* Module::symbol(const char* name, const std::string& subject) const {
  static const fs::path folder = own_file().parent_path().parent_path() / "lib";
  void* module = dlopen((folder / file).c_str(), RTLD_NOW);
  void* found = module != nullptr ? dlsym(module, name) : nullptr;
  if (found != nullptr) return found;
  throw InputError("{}: {}, which tools/setup.sh installs: {}", subject, need, dlerror());
}

}  // namespace frcnn
