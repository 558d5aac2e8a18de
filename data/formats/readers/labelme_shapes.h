#pragma once

#include <optional>

#include "data/formats/support/draft.h"
#include "data/formats/syntax/json_values.h"

// The `shapes` of a labelme file.

namespace frcnn {

// The label of a region that labelme's users mark `__ignore__`, until it gets one of the dataset's.
constexpr int kOfAnyClass = -1;

struct LabelmeShape {
  std::string label;
  std::string type = "polygon";  // as in the files from before there were others
  std::string group;
  std::vector<double> points;  // x, y, x, y, ...
  std::string mask;            // of the type `mask`: a PNG in Base64, which lies at the first point
  ShapeFields fields;
};

LabelmeShape parse_labelme_shape(json::object entry, UnusedFields& unused);

// Shapes of one label and one group_id are the parts of one object.
void add_labelme_shapes(Draft& draft, DraftImage& image, const std::vector<LabelmeShape>& shapes);

std::optional<std::string> from_base64(const std::string& text);

}  // namespace frcnn
