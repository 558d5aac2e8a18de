#pragma once

#include "data/formats/support/layout.h"

namespace frcnn {

// A format with one annotation file for each image: VOC and labelme.
struct FilePerImage {
  const char* extension;
  DraftImage (*read)(Draft&, const std::string& file);  // and locates its image
  bool bare_images_are_empty;                           // Otherwise those without a file are left out.
};

// Fills the draft's splits, which lists of images or the names of folders give.
void read_file_per_image(Draft& draft, const Layout& layout, const FilePerImage& format);

}  // namespace frcnn
