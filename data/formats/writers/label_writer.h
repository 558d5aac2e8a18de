#pragma once

#include "common/files.h"
#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// Where the annotations of a dataset in `folder` go and what they say, laid out as CVAT imports them. An
// image's `path` is its name within `folder`/images.
class LabelWriter {
 public:
  // InputError if the format cannot hold the shapes.
  LabelWriter(fs::path folder, DataFormat format, std::vector<std::string> classes, ShapeKinds shapes);

  const fs::path& folder() const { return folder_; }
  std::string new_name(const std::string& stem) const;  // for an image that is added, without its extension
  fs::path image_file(const std::string& name) const { return folder_ / "images" / name; }

  fs::path label_file(const std::string& name) const;  // empty in a format that has none for each image
  std::string label_text(const ImageRecord& image) const;

  // The pictures that hold an image's masks, in a format that has such.
  struct MaskFile {
    fs::path path;
    std::string (*bytes)(const ImageRecord& image);
  };
  std::vector<MaskFile> mask_files(const std::string& name) const;

  struct SharedFile {
    fs::path path;
    std::string text;
    bool lists_images = true;
  };
  std::vector<SharedFile> shared_files(const std::vector<ImageRecord>& images) const;

 private:
  fs::path folder_;
  DataFormat format_;
  std::vector<std::string> classes_;
  ShapeKinds shapes_;
};

}  // namespace frcnn
