#include "data/formats/readers/csv_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "common/text.h"
#include "data/files/paths.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr std::string_view kSeparators = ",;\t|";

// In lower case, without blanks, punctuation and a unit in brackets.
std::string plain(std::string_view name) {
  std::string letters = lower_case(name.substr(0, name.find_first_of("([", 1)));
  std::erase_if(letters, [](unsigned char code) { return code < 0x80 && std::isalnum(code) == 0; });
  return letters;
}

// Hands out each column of a header once.
class Header {
 public:
  explicit Header(const Cells& cells) : cells_(cells), is_taken_(cells.size()) {
    for (int index = 0; index < std::ssize(cells); ++index) indices_[plain(cells[index])].push_back(index);
  }

  // The column with the first of `names`, which may follow "box" or "bbox".
  int find(Names names) const {
    for (const char* prefix : {"bbox", "box", "bndbox", "boundingbox", ""}) {
      for (const std::string_view name : names) {
        const auto found = indices_.find(prefix + std::string(name));
        if (found != indices_.end() && !is_taken_[found->second.front()]) return found->second.front();
      }
    }
    return -1;
  }

  int take(int index) {
    if (index < 0) return index;
    is_taken_[index] = true;
    if (indices_.at(plain(cells_[index])).size() > 1) repeated = cells_[index];
    return index;
  }
  int take(Names names) { return take(find(names)); }

  // Without the nameless ones, such as the row numbers that pandas writes.
  std::vector<int> rest() const {
    std::vector<int> indices;
    for (int index = 0; index < std::ssize(cells_); ++index) {
      const std::string name = plain(cells_[index]);
      if (!is_taken_[index] && !name.empty() && !name.starts_with("unnamed") && name != "index")
        indices.push_back(index);
    }
    return indices;
  }

  std::string repeated;

 private:
  const Cells& cells_;
  std::vector<bool> is_taken_;
  std::map<std::string, std::vector<int>> indices_;
};

bool take_box(Header& header, TableColumns& columns) {
  const int left = header.find({"xmin", "minx", "left", "xleft", "xtl", "topleftx", "x0", "x1"});
  const int top = header.find({"ymin", "miny", "top", "ytop", "ytl", "toplefty", "y0", "y1"});
  const bool counts_from_0 = header.find({"x0"}) >= 0;
  const int right =
      header.find({"xmax", "maxx", "right", "xright", "xbr", "bottomrightx", counts_from_0 ? "x1" : "x2"});
  const int bottom =
      header.find({"ymax", "maxy", "bottom", "ybottom", "ybr", "bottomrighty", counts_from_0 ? "y1" : "y2"});
  const int width = header.find({"w", "width"}), height = header.find({"h", "height"});
  const int across = header.find({"xcenter", "xcentre", "centerx", "centrex", "cx", "xc"});
  const int down = header.find({"ycenter", "ycentre", "centery", "centrey", "cy", "yc"});
  const std::array<std::pair<BoxColumns, std::array<int, 4>>, 4> forms{{
      {BoxColumns::kCorners, {left, top, right, bottom}},
      {BoxColumns::kCornerAndSize, {left, top, width, height}},
      {BoxColumns::kCentreAndSize, {across, down, width, height}},
      {BoxColumns::kPointAndSize, {header.find({"x"}), header.find({"y"}), width, height}},
  }};
  // In a row of four corners, the second is not the opposite one.
  if (header.find({"x3"}) >= 0 && header.find({"xmax"}) < 0) return false;
  for (const auto& [form, box] : forms) {
    if (std::ranges::min(box) < 0) continue;
    columns.form = form;
    columns.box = box;
    for (const int index : box) header.take(index);
    return true;
  }
  return false;
}

int take_image(Header& header) {
  return header.take({"filename",  "filepath", "imagepath", "imagefilename", "imagefile",
                      "imagename", "imgpath",  "imgfile",   "imgname",       "file",
                      "image",     "img",      "path",      "photo",         "picture",
                      "imageurl",  "imageid",  "imgid",     "frame",         "name"});
}

std::optional<TableColumns> columns_of_header(const Cells& cells) {
  if (cells.size() < 5) return std::nullopt;
  Header header(cells);
  TableColumns columns{.header = cells};
  if (!take_box(header, columns)) return std::nullopt;
  columns.image = take_image(header);
  if (columns.image < 0) return std::nullopt;
  columns.image_width = header.take({"imagewidth", "imgwidth", "imagew", "imgw", "width", "w"});
  columns.image_height = header.take({"imageheight", "imgheight", "imageh", "imgh", "height", "h"});
  columns.split = header.take({"split", "subset", "set"});
  const auto take_classes = [&](int rank, Names names) {
    for (int index = header.take(names); index >= 0; index = header.take(names))
      columns.classes.push_back({index, rank});
  };
  take_classes(3, {"class", "classname", "classlabel", "classes", "label", "labelname", "labels", "category",
                   "categoryname", "cls"});
  take_classes(2, {"name", "objectname", "objectclass", "objecttype", "species", "celltype"});
  take_classes(1, {"classid", "categoryid", "labelid", "classindex"});
  if (columns.classes.empty()) take_classes(0, {"type", "object", "tag"});
  columns.others = header.rest();
  columns.repeated = header.repeated;
  return columns;
}

bool is_number(const std::string& cell) { return cell_number(cell).has_value(); }

bool is_like_a_box(const Cells& row) {
  return std::ranges::any_of(row, has_image_extension) && std::ranges::count_if(row, is_number) >= 4;
}

// Trimmed, and without their empty ends.
std::vector<Cells> first_rows(std::string_view text, char separator) {
  constexpr size_t kHeadBytes = 1 << 16;
  std::vector<Cells> rows;
  if (text.size() > kHeadBytes) text = text.substr(0, std::min(kHeadBytes, text.rfind('\n', kHeadBytes)));
  visit_rows(text, separator, [&](Cells& row) {
    for (std::string& cell : row) cell = std::string(trim(cell));
    while (!row.empty() && row.back().empty()) row.pop_back();
    if (!row.empty()) rows.push_back(std::move(row));
  });
  return rows;
}

// RetinaNet's: path,x1,y1,x2,y2,class. Before it may stand a title, but no header that is not understood.
bool is_headerless(const std::vector<Cells>& rows) {
  for (const Cells& row : rows) {
    if (row.size() < 5) continue;
    if (!has_image_extension(row.front())) return false;
    if (row.size() > 6 || !std::all_of(row.begin() + 1, row.begin() + 5, is_number)) continue;
    // With a number for a class, it could be path,class,x1,y1,x2,y2, unless that inverts the box.
    if (row.size() == 5 || !is_number(row[5]) || cell_number(row[5]) <= cell_number(row[3])) return true;
  }
  return false;
}

}  // namespace

std::string without_thousands_marks(std::string_view cell) {
  const size_t decimal = cell.find_last_of(".,");
  std::string digits;
  for (size_t at = 0; at < cell.size(); ++at) {
    const bool is_other_mark = (cell[at] == '.' || cell[at] == ',') && cell[at] != cell[decimal];
    const bool parts_thousands =
        (is_other_mark || cell[at] == ' ' || cell[at] == '\'') && at > 0 &&
        std::min(cell.find_first_not_of("0123456789", at + 1), cell.size()) == at + 4;
    if (!parts_thousands) digits += cell[at];
  }
  return digits;
}

std::optional<double> cell_number(std::string_view cell) {
  std::string digits = without_thousands_marks(cell);
  std::ranges::replace(digits, ',', '.');
  return parse_double(digits);
}

std::optional<TableColumns> find_columns(std::string_view text) {
  for (const char separator : kSeparators) {
    const std::vector<Cells> rows = first_rows(text, separator);
    for (const Cells& row : rows) {
      std::optional<TableColumns> columns = columns_of_header(row);
      if (!columns) continue;
      columns->separator = separator;
      return columns;
    }
    if (is_headerless(rows))
      return TableColumns{.separator = separator, .image = 0, .box = {1, 2, 3, 4}, .classes = {{5, 0}}};
  }
  return std::nullopt;
}

bool has_rows_like_boxes(std::string_view text) {
  return std::ranges::any_of(kSeparators, [&](char separator) {
    return std::ranges::any_of(first_rows(text, separator), is_like_a_box);
  });
}

std::string lack_of_columns(std::string_view text) {
  constexpr const char* kExample = "filename,class,xmin,ymin,xmax,ymax";
  Cells first;  // of the rows that can be a header
  for (const char separator : kSeparators) {
    const std::vector<Cells> rows = first_rows(text, separator);
    const auto wide = std::ranges::find_if(rows, [](const Cells& row) { return row.size() > 2; });
    if (wide != rows.end() && wide->size() > first.size()) first = *wide;
  }
  if (trim(text).empty()) return "is empty";
  if (first.empty())
    return fmt::format(
        "has no columns between commas, semicolons or tabs; save it as CSV, under a header such as {}",
        kExample);
  if (std::ranges::any_of(first, is_number))
    return fmt::format("has no header, so its columns cannot be told; add one such as {}", kExample);
  std::ranges::transform(first, first.begin(), excerpt);
  Header header(first);
  TableColumns columns;
  const char* lacking = take_box(header, columns) ? "a column for the image" : "four columns for the box";
  first.resize(std::min<size_t>(first.size(), 16));
  return fmt::format("its header ({}) does not name {}; use names such as {}, or x,y,width,height",
                     join(first, ", "), lacking, kExample);
}

}  // namespace frcnn
