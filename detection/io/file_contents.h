#pragma once

#include <map>
#include <string>

#include "detection/io/outputs.h"

namespace frcnn {

// Tells what an output would replace.
class FileContents {
 public:
  // What `file` holds, such as "annotations". Empty if there is no such file, if it is an earlier output of
  // `kind`, or if the user has named it and it is nothing that frcnn could read.
  std::string other_than(OutputKind kind, const fs::path& file, const fs::path& source);

 private:
  bool is_output(OutputKind kind, const fs::path& file, const std::string& head, const fs::path& source);
  bool is_a_datasets_folder(const fs::path& folder);

  std::map<fs::path, bool> datasets_folders_;
};

}  // namespace frcnn
