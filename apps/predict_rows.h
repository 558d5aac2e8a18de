#pragma once

#include <chrono>

#include "apps/predict_sources.h"

namespace frcnn {

enum class RowStyle { kText, kJson, kJsonLines };

// Prints each result as it comes, and on a terminal a progress bar.
class RowPrinter {
 public:
  RowPrinter(RowStyle style, const std::vector<Source>& sources, const std::vector<ClassInfo>& classes)
      : style_(style), sources_(sources), classes_(classes) {}
  RowPrinter(const RowPrinter&) = delete;
  RowPrinter& operator=(const RowPrinter&) = delete;
  ~RowPrinter();  // closes a JSON list, so that an error leaves the rows before it readable

  void print(const Picture& picture, const std::vector<Detection>& detections);

 private:
  std::string as_json(const Picture& picture, const std::vector<Detection>& detections) const;
  std::string as_text(const Picture& picture, const std::vector<Detection>& detections) const;
  void show_progress(const Picture& picture) const;

  RowStyle style_;
  const std::vector<Source>& sources_;
  const std::vector<ClassInfo>& classes_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t rows_ = 0;
};

}  // namespace frcnn
