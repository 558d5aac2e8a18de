#include <cpl_csv.h>

#include <array>
#include <memory>

#include "data/formats/readers/csv_cells.h"

namespace frcnn {

bool visit_rows(std::string_view text, char separator, const std::function<void(Cells&)>& take) {
  const std::unique_ptr<VSILFILE, decltype(&VSIFCloseL)> file(
      VSIFileFromMemBuffer(nullptr, reinterpret_cast<GByte*>(const_cast<char*>(text.data())), text.size(),
                           /*bTakeOwnership=*/FALSE),
      VSIFCloseL);
  const CPLErrorHandlerPusher quiet(CPLQuietErrorHandler);
  const std::array<char, 2> delimiter{separator};
  constexpr size_t kLongestLine = 1 << 24;
  while (VSIFTellL(file.get()) < text.size()) {
    const size_t start = VSIFTellL(file.get());
    const CPLStringList cells(
        CSVReadParseLine3L(file.get(), kLongestLine, delimiter.data(), true, false, false, false));
    if (static_cast<size_t>(cells.size()) > kMaxColumns) return false;
    Cells row(cells.List(), cells.List() + cells.size());
    // It gives up at a quote that is never closed, which makes one cell of the rest.
    if (cells.List() == nullptr) row.emplace_back(text.substr(start));
    take(row);
    if (cells.List() == nullptr) break;
  }
  return true;
}

}  // namespace frcnn
