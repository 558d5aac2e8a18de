#pragma once

#include <string>
#include <vector>

#include "common/files.h"

namespace frcnn {

inline constexpr const char* kTrainRow = "train";
inline constexpr const char* kValidationRow = "val";

// One line of metrics.jsonl.
struct MetricsRow {
  struct Value {
    std::string name;
    double number;  // One that is not finite is written as null, and read as NaN.
  };

  std::string kind;  // kTrainRow or kValidationRow
  int step = 0;
  double time = 0;  // seconds since 1970
  std::vector<Value> values;

  double value(std::string_view name) const;  // NaN if it has none of that name
};

std::string to_json_line(const MetricsRow& row);  // ends in a newline

// The rows of a file, which may be missing. A last line torn by a crash is left out, and so, with a warning,
// is any other that is not a row.
std::vector<MetricsRow> read_metrics(const fs::path& file);

}  // namespace frcnn
