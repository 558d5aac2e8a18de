#include <csv.h>

#include <memory>

#include "data/formats/readers/csv_cells.h"

namespace frcnn {

bool visit_rows(std::string_view text, char separator, const std::function<void(Cells&)>& take) {
  constexpr size_t kPieceBytes = 1 << 16;
  using Rows = std::vector<Cells>;  // The last is still being filled.
  const auto end_cell = [](void* cell, size_t size, void* rows) {
    static_cast<Rows*>(rows)->back().emplace_back(size == 0 ? "" : static_cast<const char*>(cell), size);
  };
  const auto end_row = [](int /*line_end*/, void* rows) { static_cast<Rows*>(rows)->emplace_back(); };
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  const std::unique_ptr<csv_parser, decltype(&csv_free)> owner(&parser, csv_free);
  csv_set_delim(&parser, separator);
  csv_set_blk_size(&parser, kPieceBytes);
  Rows rows(1);
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, kPieceBytes);
    text.remove_prefix(piece.size());
    if (csv_parse(&parser, piece.data(), piece.size(), end_cell, end_row, &rows) < piece.size())
      throw std::bad_alloc();
    if (text.empty()) csv_fini(&parser, end_cell, end_row, &rows);
    for (Cells& row : rows) {
      if (row.size() > kMaxColumns) return false;
      if (&row != &rows.back()) take(row);
    }
    rows.erase(rows.begin(), rows.end() - 1);
  }
  return true;
}

}  // namespace frcnn
