#pragma once

#include <string>
#include <string_view>

#include "data/dataset/dataset.h"

namespace frcnn {

// What the fields beside a shape's class and geometry say about it. Converters carry a field from one format
// into any other under its own name, so all readers share this one table.
struct ShapeFields {
  double degrees = 0;  // a turn about the centre, which the geometry does not include
  bool crowd = false;
  bool ignore = false;
  bool difficult = false;
  bool deleted = false;
  std::string doubtful;  // a field that may or may not turn the box

  // Takes a field's `value` as written. One that has no effect is counted in `unused`.
  void read(std::string_view name, std::string_view value, UnusedFields& unused);
};

bool is_known_field(std::string_view name);

// Counts a field that has no effect, as harmless if the table knows it.
void count_unused(std::string_view name, UnusedFields& unused);

}  // namespace frcnn
