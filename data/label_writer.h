#pragma once

#include "common/files.h"
#include "data/dataset.h"
#include "data/options.h"

namespace frcnn {

// Writes the annotations of a dataset whose images lie in `folder`/images, laid out as CVAT imports them.
// An image's `path` is its name within that folder.
class LabelWriter {
 public:
  LabelWriter(fs::path folder, DataFormat format, std::vector<std::string> classes);

  fs::path image_file(const std::string& name) const { return folder_ / "images" / name; }
  fs::path file_of(const std::string& name) const;  // that `add` writes; empty in a format that has none
  std::vector<fs::path> shared_files() const;       // that `finish` writes

  void add(ImageRecord image);
  void finish() const;

 private:
  std::vector<std::pair<fs::path, std::string>> shared_contents() const;

  fs::path folder_;
  DataFormat format_;
  std::vector<std::string> classes_;
  std::vector<ImageRecord> images_;
};

}  // namespace frcnn
