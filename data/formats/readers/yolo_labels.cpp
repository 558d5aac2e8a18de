#include "data/formats/readers/yolo_labels.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "common/text.h"
#include "data/dataset/keypoints.h"
#include "data/files/limits.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/masks.h"

namespace frcnn {
namespace {

// A box may hang over the edge, but not by a whole image.
constexpr double kLargestShare = 2;

std::vector<double> parse_row(std::string_view line, const std::vector<std::string>& fields) {
  if (line == kObbHeader) throw InputError("{}", kObbAdvice);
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
  const int label = rows.labels[static_cast<size_t>(index)];
  if (label < 0) throw InputError("class {:g} has no name in notes.json", index);
  return label;
}

Object row_box(const std::vector<double>& values) {
  for (const double value : values) {
    if (std::isfinite(value) && std::abs(value) > kLargestShare) {
      throw InputError("{:g} looks like pixels; YOLO values are shares of the image's size, from 0 to 1",
                       value);
    }
  }
  if (values.size() > 4 && std::ranges::count(values, kLargestShare) > 0) {
    throw InputError(
        "no polygon has a corner at twice the image's size; if these are keypoints, give kpt_shape in a "
        "data.yaml");
  }
  if (values.size() > 4) return bounding_box(values);
  return Object::from_centre(values[0], values[1], values[2], values[3]);
}

// How well the values after a row's class fit a tail. A polygon may fit by chance; a value from 2 on is no
// corner.
enum class Fit { kNo, kPerhaps, kSurely };

// A box, and then x, y and a visibility of 0, 1 or 2 for each.
Fit fit_of_keypoints(std::span<const double> values) {
  Fit fit = Fit::kNo;
  for (size_t at = 6; at < values.size(); at += 3) {
    if (values[at] != 0 && values[at] != 1 && values[at] != 2) return Fit::kNo;
    fit = std::max(fit, values[at] == 2 ? Fit::kSurely : Fit::kPerhaps);
  }
  return fit;
}

// A box or a polygon, a confidence, and the id of a track.
Fit fit_of_track(std::span<const double> values) {
  if (values.size() < 6 || values.size() % 2 != 0) return Fit::kNo;
  const double id = values.back();
  const auto shares = values.first(values.size() - 1);
  if (id < 1 || id != std::floor(id) || std::ranges::max(shares) >= kLargestShare) return Fit::kNo;
  return id == 1 ? Fit::kPerhaps : Fit::kSurely;
}

size_t coordinate_count(std::span<const double> values, RowTail tail) {
  if (tail == RowTail::kKeypoints || fit_of_keypoints(values) == Fit::kSurely) return 4;
  if (tail == RowTail::kTrack || fit_of_track(values) == Fit::kSurely) return values.size() - 2;
  return values.size() / 2 * 2;  // A value left over is a confidence or an id.
}

// A confidence is at most 1, or in percent mostly over 2 pi, and an id is whole.
Fit fit_of_radians(std::span<const double> values) {
  const double last = values.back();
  if (values.size() != 5 || !(last <= 2 * std::numbers::pi)) return Fit::kNo;
  return last > 1.01 && last != std::floor(last) ? Fit::kSurely : Fit::kPerhaps;
}

// Rows fit together if each does, and surely if one of them leaves no doubt.
Fit together(Fit a, Fit b) { return std::min(a, b) == Fit::kNo ? Fit::kNo : std::max(a, b); }

// A row that the description and the model's heads leave in doubt is refused. `tail` is what follows the box.
void require_settled_row(const Draft& draft, const YoloRows& rows, size_t tail) {
  if (draft.use.rotated == ShapeUse::kNeeded && tail == 1 && rows.tail == RowTail::kNone)
    throw InputError("the value after the box may be an angle; write a turned box as its four corners");
  if (draft.use.keypoints != ShapeUse::kNeeded || tail == 0) return;
  const YoloKeypoints& keypoints = rows.keypoints;
  if (keypoints.count == 0 && tail > 1)
    throw InputError(
        "the row may be a polygon, a rotated box or a box with keypoints; give kpt_shape in a data.yaml");
  const size_t wanted = static_cast<size_t>(keypoints.count) * keypoints.values;
  // A prediction may end in a confidence.
  if (tail < wanted || tail > wanted + 1)
    throw InputError("{} values follow the box, but kpt_shape [{}, {}] needs {}", tail, keypoints.count,
                     keypoints.values, wanted);
}

void add_keypoints(Draft& draft, DraftImage& image, const YoloRows& rows, const std::vector<double>& row,
                   const Draft::Where& where) {
  const YoloKeypoints& keypoints = rows.keypoints;
  const std::span tail = std::span(row).subspan(5);
  if (std::ranges::all_of(tail, [](double value) { return value == 0; })) return;
  if (keypoints.count == 0 || std::ssize(tail) < keypoints.count * keypoints.values) {
    ++draft.unread_keypoints;
    return;
  }
  Object& object = image.record.objects.back();
  draft.add_keypoints(object, image.source, where, [&] { return keypoints.triples_of(tail); });
  const auto own = rows.places.find(static_cast<int>(row.front()));
  move_keypoints(object, own != rows.places.end() ? own->second : rows.places.at(-1), draft.skeleton.size());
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

RowTail common_tail(const std::vector<std::string>& files, const std::string& encoding) {
  constexpr size_t kThreeKeypoints = 13;  // No polygons all touch the edge in just those places.
  Fit keypoints = Fit::kPerhaps, track = Fit::kPerhaps, radians = Fit::kPerhaps;
  std::vector<Problem> noted_later;
  try {
    for (const std::string& file : files) {
      for (const std::string& line : TextFiles(encoding, noted_later).read_names(file, kMaxLabelFileBytes)) {
        const std::vector<std::string> fields = row_fields(line);
        if (fields.empty()) continue;
        const std::vector<double> row = parse_row(line, fields);
        const std::span values = std::span(row).subspan(1);
        const bool is_long = values.size() >= kThreeKeypoints && values.size() % 3 == 1;
        keypoints = together(keypoints, fit_of_keypoints(values));
        if (is_long && keypoints == Fit::kPerhaps) keypoints = Fit::kSurely;
        track = together(track, fit_of_track(values));
        radians = together(radians, fit_of_radians(values));
        if (std::max({keypoints, track, radians}) == Fit::kNo) return RowTail::kNone;
      }
    }
  } catch (const InputError&) {
    return RowTail::kNone;  // Reading the file for its boxes reports it.
  }
  if (keypoints == Fit::kSurely) return RowTail::kKeypoints;
  if (track == Fit::kSurely) return RowTail::kTrack;
  return radians == Fit::kSurely ? RowTail::kAngle : RowTail::kNone;
}

void read_yolo_labels(Draft& draft, DraftImage& image, const YoloRows& rows) {
  const std::string text = draft.texts.read(image.source, kMaxLabelFileBytes);
  size_t polygons = 0;
  size_t with_extras = 0;
  bool has_keypoints = rows.tail == RowTail::kKeypoints;
  size_t line_number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    ++line_number;
    const std::vector<std::string> fields = row_fields(line);
    if (fields.empty()) continue;
    Object object;
    std::vector<double> row, outline;
    bool is_pose = false;
    try {
      row = parse_row(line, fields);
      const std::span values = std::span(row).subspan(1);
      require_settled_row(draft, rows, values.size() - 4);
      const size_t coordinates = coordinate_count(values, rows.tail);
      object = row_box({values.data(), values.data() + coordinates});
      object.label = row_label(row.front(), rows);
      if (rows.tail == RowTail::kAngle || (values.size() == 5 && values.back() < 0 && values.back() != -1)) {
        throw InputError("{:g} after the box looks like an angle; write a turned box as its four corners",
                         values.back());
      }
      if (coordinates > 4) outline.assign(values.data(), values.data() + coordinates);
      is_pose = values.size() > coordinates + (rows.tail == RowTail::kKeypoints ? 0 : 2);
      with_extras += values.size() > coordinates && rows.keypoints.count == 0 ? 1 : 0;
      has_keypoints = has_keypoints || is_pose;
    } catch (const InputError& error) {
      throw InputError("{}: line {}: {}", image.source, line_number, error.what());
    }
    const auto where = [&] { return fmt::format("line {}", line_number); };
    if (!draft.add_object(image, object, where)) continue;
    if (is_pose) add_keypoints(draft, image, rows, row, where);
    if (outline.empty()) continue;
    ++polygons;
    draft.add_mask(image.record.objects.back(), image.source, where,
                   [&] { return Segmentation{.polygons = {polygon_of(outline)}}; });
  }
  if (polygons > 0 && !rows.is_described &&
      std::max(draft.use.masks, draft.use.rotated) != ShapeUse::kNeeded) {
    draft.note(
        image.source, "polygon_rows",
        "{} rows are read as polygons; if they are boxes with keypoints, give kpt_shape in a data.yaml",
        polygons);
  }
  if (with_extras > 0) {
    draft.note(image.source, "extra_columns", "{} rows end in {}, which is not used", with_extras,
               has_keypoints ? "a list of keypoints" : "what is taken for a confidence or a track's id");
  }
}

}  // namespace frcnn
