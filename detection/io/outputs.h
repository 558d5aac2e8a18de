#pragma once

#include <map>
#include <string>

#include "common/files.h"
#include "data/dataset/dataset.h"

namespace frcnn {

enum class OutputKind { kResults, kTable, kReport, kTrace, kExport, kCoco, kDrawing, kLabels };

inline bool is_written_into_a_folder(OutputKind kind) {
  return kind == OutputKind::kCoco || kind == OutputKind::kDrawing || kind == OutputKind::kLabels;
}

// The files that a command is going to write. One rule holds for all of them, through links of either kind:
// an output is none of the command's inputs, none of its other outputs and no file of a run, and what it
// replaces is an output of its own kind, or nothing that frcnn could read; labels, which may have been
// corrected since, replace nothing. Each call throws an InputError for an output that breaks it.
class Outputs {
 public:
  void add(const std::string& flag, const fs::path& path, OutputKind kind);  // unless `path` is empty
  // A table replaces only one with the same columns, those of frames aside.
  void add_table(const std::string& flag, const fs::path& path, const std::string& header);
  void add_run(const fs::path& folder);  // whose own files the run may replace

  // These follow `add`, and may come at any time before the first write.
  void spare(const fs::path& input) const;
  void spare(const Dataset& dataset) const;

  // Looks at what the outputs would replace, and at whether they can be created.
  void check() const;

 private:
  struct Output {
    std::string flag;
    fs::path path;
    OutputKind kind;
    std::string header;  // of a table
  };
  using FileId = std::pair<uint64_t, uint64_t>;  // the device and the inode

  [[noreturn]] static void refuse(const Output& output, const std::string& reason);

  std::map<fs::path, Output> by_place_;  // with every link followed
  std::map<FileId, Output> existing_;
  fs::path run_;
};

}  // namespace frcnn
