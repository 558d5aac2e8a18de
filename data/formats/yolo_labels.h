#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/formats/draft.h"

namespace frcnn {

// The values of a row, whether blanks, commas or semicolons part them, with decimal points and no comment.
std::vector<std::string> row_fields(std::string_view line);

struct YoloRows {
  std::vector<int>
      labels;  // by class index; empty where the dataset names no classes, and labels are indices
  bool has_keypoints = false;
};

// Reads `image.source`. The boxes are left as shares of the image's sides.
// InputError naming the line for a malformed row, values in pixels, or an unknown class.
void read_yolo_labels(Draft& draft, DraftImage& image, const YoloRows& rows);

}  // namespace frcnn
