#pragma once

#include "data/formats/support/layout.h"

namespace frcnn {

// A format with one annotation file for each image: VOC, labelme and DOTA.
struct FilePerImage {
  const char* extension;
  DraftImage (*read)(Draft&, const std::string& file);      // and locates its image
  bool bare_images_are_empty;                               // Otherwise those without a file are left out.
  bool (*is_passed_over)(std::string_view file) = nullptr;  // though it has that extension
};

// Gives `image` the one file of `fits`, or else leaves it unknown, beside its annotation file.
void place_image(const Draft& draft, DraftImage& image, const std::vector<std::string>& fits);

// Fills the draft's splits, which lists of images or the names of folders give.
void read_file_per_image(Draft& draft, const Layout& layout, const FilePerImage& format);

}  // namespace frcnn
