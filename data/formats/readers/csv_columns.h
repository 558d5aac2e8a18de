#pragma once

#include <array>
#include <optional>

#include "data/formats/readers/csv_cells.h"

namespace frcnn {

// What a table's four numbers are.
enum class BoxColumns {
  kCorners,
  kCornerAndSize,
  kCentreAndSize,
  kPointAndSize,  // `x` and `y`, which by custom are the upper left corner
};

// What the columns of a table of boxes hold. An index of -1 is a column that it lacks.
struct TableColumns {
  char separator = ',';
  Cells header;  // empty in RetinaNet's form, which has none
  int image = -1;
  BoxColumns form = BoxColumns::kCorners;
  std::array<int, 4> box{-1, -1, -1, -1};
  int image_width = -1;
  int image_height = -1;
  int split = -1;
  struct ClassColumn {
    int index;
    int rank;  // of how surely its name means a class; the highest come first
  };
  std::vector<ClassColumn> classes;
  std::vector<int> others;
  std::string repeated;  // a name that two of the columns in use have
};

// Finds the header among the first rows of `text`, under any separator.
std::optional<TableColumns> find_columns(std::string_view text);

// For a table in which it finds none: what is amiss, as the end of a message that names the file.
std::string lack_of_columns(std::string_view text);

// Whether it has a row with an image's name and four numbers.
bool has_rows_like_boxes(std::string_view text);

// As far as they cannot be anything else: in 1 234, 1,234.5 and 1.234,5.
std::string without_thousands_marks(std::string_view cell);

// With a decimal point or comma.
std::optional<double> cell_number(std::string_view cell);

}  // namespace frcnn
