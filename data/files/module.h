#pragma once

#include "common/files.h"

namespace frcnn {

fs::path own_file();  // the program or the shared library that this code was linked into

// A decoder whose libraries are loaded only for a file that needs them.
struct Module {
  const char* file;  // in the lib/ folder of this program or library
  const char* need;  // for a message, such as "videos need FFmpeg's libraries"

  // InputError naming `subject` if the module cannot be loaded.
  void* symbol(const char* name, const std::string& subject) const;

  template <typename Function>
  Function* function(const char* name, const std::string& subject) const {
    return reinterpret_cast<Function*>(symbol(name, subject));
  }
};

}  // namespace frcnn
