#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace frcnn {

using Cells = std::vector<std::string>;

constexpr size_t kMaxColumns = 16'384;

// Has the CSV library cut `text` into cells, and calls `take` with each row, empty ones too. False, at once,
// for a row of over kMaxColumns cells. Each file in csv_cells/ is this function for one source of packages.
bool visit_rows(std::string_view text, char separator, const std::function<void(Cells&)>& take);

}  // namespace frcnn
