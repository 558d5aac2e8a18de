#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/limits.h"
#include "data/formats/readers/csv_columns.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/sniff.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

bool is_blank(const std::string& cell) {
  static const std::set<std::string> kBlanks{"", "-", "na", "n/a", "#n/a", "nan", "null", "none"};
  return cell.size() <= 4 && kBlanks.contains(lower_case(cell));
}

// What programs write for a value that they lack. "None" and "NA" can be classes.
bool is_missing_value(const std::string& cell) {
  static const std::set<std::string> kMissing{"#n/a", "nan", "null"};
  return kMissing.contains(lower_case(cell));
}

// pandas writes the class 1 as 1.0 once the column has a gap.
std::string without_zero_decimals(const std::string& name) {
  const size_t mark = name.find_first_not_of("0123456789");
  return mark > 0 && mark != name.npos && name.substr(mark + 1) == "0" &&
                 (name[mark] == '.' || name[mark] == ',')
             ? name.substr(0, mark)
             : name;
}

// Whether the mark in a number such as 1,234 could stand between thousands of pixels.
bool may_part_thousands(std::string_view cell, size_t mark) {
  constexpr size_t kDigits = 3;
  return cell.size() - mark - 1 == kDigits && mark >= 1 && mark <= 2 && cell[0] != '0' &&
         cell.find_first_not_of("0123456789.,") == cell.npos;
}

// What a table's numbers have shown of the point or the comma.
struct Mark {
  bool is_decimal = false;
  std::string doubt;  // the first place where it may not be
};

// A CSV or TSV file with a row for each box. `split` is that of the rows that name none. InputError naming
// the line for what is malformed or could mean two things.
class TableFile {
 public:
  TableFile(Draft& draft, const std::string& path, const std::string& split)
      : draft_(draft), path_(path), split_(split) {
    const std::string text = draft.texts.read(path, kMaxWholeTextBytes);
    const std::optional<TableColumns> columns = find_columns(text);
    if (!columns) throw InputError("{}: {}", path, lack_of_columns(text));
    columns_ = *columns;
    if (!columns_.repeated.empty())
      throw InputError("{}: two columns are called '{}'; rename one", path, excerpt(columns_.repeated));
    refuse_other_units();
    if (!visit_rows(text, columns_.separator, [&](Cells& row) { take(row); }))
      throw InputError("{}: line {}: is past the limit of {} columns", path, next_line_, kMaxColumns);
    refuse_doubtful_numbers();
    if (columns_.classes.empty())
      draft.note(path, "unnamed_classes", "has no column for the class; every box is an 'object'");
    draft.note_shapes(path, counts_);
    for (auto& [name, images] : splits) locate_images(draft, images, path, name);
    if (columns_.form == BoxColumns::kPointAndSize) refuse_centres();
  }

  std::map<std::string, std::vector<DraftImage>> splits;  // located

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw InputError("{}: line {}: {}", path_, line_, cause);
  }

  void refuse_other_units() const {
    static const std::regex kOtherUnit(R"(%|[(\[]\s*(percent|[mcuµ]+m|in|inch(es)?|pt)\s*[)\]])",
                                       std::regex::icase);
    for (const int column : columns_.box) {
      if (columns_.header.empty() || !std::regex_search(excerpt(columns_.header[column]), kOtherUnit))
        continue;
      throw InputError("{}: the column '{}' is not in pixels; give the boxes in pixels", path_,
                       excerpt(columns_.header[column]));
    }
  }

  const std::string& cell(int column) const {
    static const std::string kAbsent;
    return column >= 0 && column < std::ssize(row_) ? row_[column] : kAbsent;
  }

  void take(Cells& row) {
    line_ = next_line_++;
    for (std::string& text : row) {
      const size_t line_end = text.find('\n');
      if (line_end != text.npos && std::ranges::count(text.substr(line_end), columns_.separator) >= 4)
        refuse("a quote is not closed");
      next_line_ += std::ranges::count(text, '\n');
      text = std::string(trim(text));
    }
    while (!row.empty() && row.back().empty()) row.pop_back();
    row_ = std::move(row);
    if (row_.empty() || row_ == columns_.header) return;
    const auto has_number = [&](int column) { return !is_blank(cell(column)) && cell_number(cell(column)); };
    const auto is_total = [&] {
      return !indices_.empty() && !columns_.classes.empty() && class_of_row().empty();
    };
    const std::string& name = cell(columns_.image);
    // A title, a note or a total.
    if (!has_image_extension(name) && (!has_plain_names_ || name.empty()) &&
        (std::ranges::count_if(columns_.box, has_number) < 2 || is_total())) {
      if (!indices_.empty())
        draft_.note(path_, "unmatched_entry", "line {}: '{}' names no image; left out", line_,
                    excerpt(trim(join(row_, " "))));
      return;
    }
    read_row();
  }

  double number(int column) {
    const std::string text = without_thousands_marks(cell(column));
    if (is_blank(text)) return NAN;
    const std::optional<double> value = cell_number(text);
    if (!value) refuse(fmt::format("'{}' is not a plain number; write it like 1234.5", excerpt(text)));
    if (const size_t at = text.find_first_of(".,"); at != text.npos) {
      Mark& mark = text[at] == ',' ? comma_ : point_;
      mark.is_decimal = mark.is_decimal || !may_part_thousands(text, at);
      if (mark.doubt.empty()) mark.doubt = fmt::format("line {}: '{}'", line_, excerpt(text));
    }
    return *value;
  }

  // Spreadsheets that write other separators, or decimal commas, put points between thousands.
  void refuse_doubtful_numbers() const {
    const bool doubts_points = columns_.separator != ',' || comma_.is_decimal;
    for (const Mark* mark : {&comma_, &point_}) {
      if (mark->is_decimal || mark->doubt.empty() || (mark == &point_ && !doubts_points)) continue;
      throw InputError(
          "{}: {} could be over a thousand, or have three decimals; write it like 1234 or 1.2340", path_,
          mark->doubt);
    }
  }

  DraftImage& image_of_row() {
    const std::string& name = cell(columns_.image);
    if (name.empty()) refuse("the box has no image; give every row its file's name");
    has_plain_names_ = has_plain_names_ || !has_image_extension(name);
    std::string split = split_named(cell(columns_.split));
    if (split.empty()) split = split_;
    std::vector<DraftImage>& images = splits[split];
    const auto [entry, is_new] = indices_.try_emplace({split, name}, images.size());
    if (is_new)
      images.push_back(
          {.source = path_, .written = name, .may_give_centres = columns_.form == BoxColumns::kPointAndSize});
    return images[entry->second];
  }

  void read_size(DraftImage& image, const Object& box) {
    const double width = number(columns_.image_width), height = number(columns_.image_height);
    // Beside two corners, some tables have the box's own size.
    if (std::abs(width - box.width) <= 1 && std::abs(height - box.height) <= 1) return;
    const ImageSize size{annotated_side(height), annotated_side(width)};
    if (size.height == 0 || size.width == 0) return;
    if (const ImageSize known = image.record.size; known.width > 0 && known != size) {
      refuse(fmt::format("{} is {}x{} here, but {}x{} above", excerpt(image.written), size.width, size.height,
                         known.width, known.height));
    }
    image.record.size = size;
  }

  // A name counts for more than a number.
  std::string class_of_row() const {
    if (columns_.classes.empty()) return class_of_all();
    const TableColumns::ClassColumn* best = nullptr;
    for (const auto& column : columns_.classes) {
      const std::string& text = cell(column.index);
      if (text.empty()) continue;
      if (best == nullptr ||
          (cell_number(cell(best->index)) && !cell_number(text) && !has_image_extension(text))) {
        best = &column;
      } else if (column.rank == best->rank && text != cell(best->index) && !cell_number(text)) {
        refuse(fmt::format("the class could be '{}' or '{}'; rename the column '{}' or '{}'",
                           excerpt(cell(best->index)), excerpt(text), excerpt(columns_.header[best->index]),
                           excerpt(columns_.header[column.index])));
      }
    }
    return best == nullptr ? "" : cell(best->index);
  }

  // Beside a column of class numbers, one called `name` may be the photographer's.
  void refuse_names_of_something_else(const std::string& name) {
    if (columns_.classes.empty()) return;
    const int first = columns_.classes.front().index;
    const std::optional<double> id = cell_number(cell(first));
    if (!id || cell(first) == name) return;
    if (name_by_id_.emplace(*id, name).first->second == name &&
        id_by_name_.emplace(name, *id).first->second == *id)
      return;
    refuse(
        fmt::format("the class could be '{}' or '{}', which do not go together in the rows above; remove "
                    "the column that is not the class",
                    excerpt(cell(first)), excerpt(name)));
  }

  std::string class_of_all() const {
    for (const int column : columns_.others) {
      if (is_known_field(columns_.header[column])) continue;
      throw InputError(
          "{}: has no column 'class', but one called '{}'; rename the one that has the classes, or add one",
          path_, excerpt(columns_.header[column]));
    }
    return "object";
  }

  void read_row() {
    const size_t width = columns_.header.empty() ? 6 : columns_.header.size();
    if (row_.size() > width) {
      refuse(fmt::format("has {} cells, where the table has {} columns; put a cell with a '{}' in quotes",
                         row_.size(), width, printable({&columns_.separator, 1})));
    }
    DraftImage& image = image_of_row();
    std::array<double, 4> values{};
    std::ranges::transform(columns_.box, values.begin(), [&](int column) { return number(column); });
    Object box{values[0], values[1], values[2], values[3]};
    if (columns_.form == BoxColumns::kCorners) box = std::apply(Object::from_corners, values);
    if (columns_.form == BoxColumns::kCentreAndSize) box = std::apply(Object::from_centre, values);
    read_size(image, box);
    const std::string name = class_of_row();
    const auto is_nothing = [](double value) { return std::isnan(value) || value == 0; };
    if (std::ranges::all_of(values, is_nothing) && (is_blank(name) || columns_.classes.empty())) return;
    if (name.empty() || is_missing_value(name)) refuse("the box has no class");
    refuse_names_of_something_else(name);
    if (columns_.header.empty() && std::min(box.width, box.height) < 0) {
      refuse_doubtful_numbers();
      refuse("without a header the columns are path,x1,y1,x2,y2,class, which inverts this box; add a header");
    }
    ShapeFields fields;
    for (const int column : columns_.others)
      fields.read(columns_.header[column], cell(column), draft_.unused_fields);
    if (!draft_.apply(fields, box, counts_)) return;
    if (!draft_.admits(box, ++image.boxes_seen, path_, [&] { return fmt::format("line {}", line_); })) return;
    box.label = draft_.label_of(without_zero_decimals(name), path_);
    image.record.objects.push_back(box);
  }

  // Some tools mean the centre by `x` and `y`, which shows at the images' edges.
  void refuse_centres() const {
    constexpr size_t kMostMeasured = 200;
    size_t measured = 0, past_edge = 0;
    for (const auto& [name, images] : splits) {
      for (const DraftImage& image : images) {
        ImageSize size = image.record.size;
        if (size.width == 0) size = measured++ < kMostMeasured ? size_of_file(image) : ImageSize{};
        if (size.width == 0) continue;
        for (const Object& box : image.record.objects) {
          if (overhang(Object::from_centre(box.x, box.y, box.width, box.height), size) > 1) return;
          past_edge += overhang(box, size) > 1 ? 1 : 0;
        }
      }
    }
    if (past_edge == 0) return;
    throw InputError(
        "{}: {} boxes pass their image's edge if x and y are a corner, and none if they are the centre; call "
        "the columns xmin and ymin, or x_center and y_center",
        path_, past_edge);
  }

  static ImageSize size_of_file(const DraftImage& image) try {
    return image.location == Location::kUnknown ? ImageSize{}
                                                : read_image_header(image.record.path).upright();
  } catch (const InputError&) {
    return {};  // It is reported when all images are measured.
  }

  Draft& draft_;
  const std::string& path_;
  const std::string& split_;
  TableColumns columns_;
  Cells row_;
  size_t line_ = 0;
  size_t next_line_ = 1;
  bool has_plain_names_ = false;  // of images, without an extension
  Mark point_;
  Mark comma_;
  std::map<std::pair<std::string, std::string>, size_t> indices_;  // into `splits`, by split and name
  std::map<double, std::string> name_by_id_;
  std::map<std::string, double> id_by_name_;
  ShapeCounts counts_;
};

// A table that is named for a split and seems to have boxes counts even if its header is not understood, so
// that the split is not lost unseen.
Layout with_broken_tables(Draft& draft, Layout layout) {
  if (draft.path != draft.folder) return layout;
  for (const std::string& file : draft.files.under(layout.folder)) {
    if (!is_table_name(file) || std::ranges::count(layout.sources, file) > 0) continue;
    if (split_of_file(file, layout.folder) == "all") continue;
    if (has_rows_like_boxes(peek_text(file))) {
      layout.sources.push_back(file);
    } else {
      draft.note(file, "unused_file", "is not read: it is no table of boxes");
    }
  }
  return layout;
}

// Most tools write no row for an image without boxes, but nor has one that nobody has looked at.
void note_images_without_rows(Draft& draft) {
  std::set<std::string> files;
  for (const auto& [name, split] : draft.splits) {
    for (std::string& file : unclaimed_images(draft, split.images)) files.insert(std::move(file));
  }
  for (const std::string& file : files)
    draft.note(file, "unused_file", "has no row; one with only its name makes it an image without objects");
}

}  // namespace

void read_csv(Draft& draft, const Layout& layout) {
  for (const auto& entry : split_files(draft, with_broken_tables(draft, layout))) {
    draft.try_file(entry.second, [&] {
      TableFile table(draft, entry.second, entry.first);
      for (auto& [split, images] : table.splits)
        std::ranges::move(images, std::back_inserter(draft.splits[split].images));
    });
  }
  const bool is_whole = std::ranges::count(draft.problems, kInvalidAnnotation, &Problem::kind) == 0;
  if (draft.path == draft.folder && is_whole) note_images_without_rows(draft);
}

}  // namespace frcnn
