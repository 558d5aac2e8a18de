#include "data/files/module.h"

#include <dlfcn.h>
#include <link.h>

#include "common/error.h"

namespace frcnn {

fs::path own_file() {
  static const char anchor = 0;  // Unlike an exported function, it cannot resolve to another file.
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(&anchor, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  return map != nullptr && *map->l_name != '\0' ? map->l_name : "/proc/self/exe";
}

void* Module::symbol(const char* name, const std::string& subject) const {
  static const fs::path folder = fs::canonical(own_file()).parent_path().parent_path() / "lib";
  void* module = dlopen((folder / file).c_str(), RTLD_NOW);
  void* found = module != nullptr ? dlsym(module, name) : nullptr;
  if (found != nullptr) return found;
  throw InputError("{}: {}; install the package that has this file: {}", subject, need, dlerror());
}

}  // namespace frcnn
