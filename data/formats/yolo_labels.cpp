#include "data/formats/yolo_labels.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "data/formats/text_file.h"
#include "data/limits.h"

namespace frcnn {
namespace {

// A box may hang over the edge, but not by a whole image.
constexpr double kLargestShare = 2;

std::vector<double> parse_row(std::string_view line, const std::vector<std::string>& fields) {
  if (fields.size() < 5) {
    throw InputError("'{}' has {} values, where class, centre x, centre y, width and height should stand",
                     excerpt(line), fields.size());
  }
  std::vector<double> values;
  for (const std::string& field : fields) {
    const auto value = parse_double(field);
    if (!value) throw InputError("'{}' is not a number", excerpt(field));
    values.push_back(*value);
  }
  return values;
}

int row_label(double index, const YoloRows& rows) {
  if (!(index >= 0) || index != std::floor(index)) throw InputError("{:g} is not a class index", index);
  if (rows.labels.empty() && index >= kMaxClasses) {
    throw InputError("class {:g} is past the limit of {} classes", index, kMaxClasses);
  }
  if (rows.labels.empty()) return static_cast<int>(index);
  if (index >= static_cast<double>(rows.labels.size())) {
    throw InputError("class {:g} is past the {} class names, which count from 0", index, rows.labels.size());
  }
  return rows.labels[static_cast<size_t>(index)];
}

Object row_box(const std::vector<double>& values) {
  for (const double value : values) {
    if (std::isfinite(value) && std::abs(value) > kLargestShare) {
      throw InputError("{:g} looks like pixels; YOLO values are shares of the image's size, from 0 to 1",
                       value);
    }
  }
  if (values.size() > 4) return bounding_box(values);
  return {values[0] - values[2] / 2, values[1] - values[3] / 2, values[2], values[3]};
}

}  // namespace

std::vector<std::string> row_fields(std::string_view line) {
  std::string text(trim(line.substr(0, line.find('#'))));
  std::ranges::replace_if(text, [](char letter) { return letter == '\t' || letter == ';'; }, ' ');
  const bool commas_part_values = text.find(' ') == std::string::npos || text.find(", ") != std::string::npos;
  std::ranges::replace(text, ',', commas_part_values ? ' ' : '.');
  std::vector<std::string> fields = split(text, ' ');
  std::erase(fields, "");
  return fields;
}

void read_yolo_labels(Draft& draft, DraftImage& image, const YoloRows& rows) {
  const std::string text = read_text(image.source, kMaxLabelFileBytes, draft.problems);
  size_t polygons = 0;
  size_t with_extras = 0;
  size_t line_number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    ++line_number;
    const std::vector<std::string> fields = row_fields(line);
    if (fields.empty()) continue;
    Object object;
    try {
      const std::vector<double> values = parse_row(line, fields);
      // Coordinates come in pairs, so a value left over is a confidence.
      const size_t coordinates = rows.has_keypoints ? 4 : (values.size() - 1) / 2 * 2;
      object = row_box({values.data() + 1, values.data() + 1 + coordinates});
      object.label = row_label(values.front(), rows);
      polygons += coordinates > 4 ? 1 : 0;
      with_extras += values.size() > 1 + coordinates ? 1 : 0;
    } catch (const InputError& error) {
      throw InputError("{}: line {}: {}", image.source, line_number, error.what());
    }
    draft.add_object(image, object, [&] { return fmt::format("line {}", line_number); });
  }
  if (polygons > 0)
    draft.note(image.source, "shape_as_box", "{} polygons are read as their bounds", polygons);
  if (with_extras > 0) {
    draft.note(image.source, "extra_columns", "{} rows end in {}, which is not used", with_extras,
               rows.has_keypoints ? "a list of keypoints" : "a confidence");
  }
}

}  // namespace frcnn
