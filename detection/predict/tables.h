#pragma once

#include "detection/io/outputs.h"
#include "detection/predict/rows.h"

namespace frcnn {

// `text` as a cell of a CSV file. An apostrophe goes before what a spreadsheet would run as a formula.
std::string csv_cell(std::string_view text);

// A CSV file of `predict`. It takes its place when it is finished.
class PredictTable {
 public:
  enum class Kind { kDetections, kCounts };

  // Counts have a column for each class that test.classes leaves.
  PredictTable(Kind kind, fs::path file, const std::vector<Source>& sources, const Model& model);

  void add_output(Outputs& outputs) const;
  void add(const Row& row);
  void finish(bool is_complete);  // Without a row, or after a failed write, it leaves the file as it was.

 private:
  Kind kind_;
  fs::path path_;
  bool has_frames_;
  std::string header_;  // without the columns of frames
  std::vector<int> counted_labels_;
  std::optional<AtomicFile> file_;
  bool is_whole_ = true;
};

}  // namespace frcnn
