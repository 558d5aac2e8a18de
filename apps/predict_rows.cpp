#include "apps/predict_rows.h"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "common/error.h"
#include "common/log.h"
#include "detection/report/progress.h"

namespace frcnn {

RowPrinter::~RowPrinter() {
  set_status_line("");
  if (style_ == RowStyle::kJson && rows_ > 0) std::fputs("]\n", stdout);
}

std::string RowPrinter::as_json(const Picture& picture, const std::vector<Detection>& detections) const {
  nlohmann::ordered_json row;
  row["image"] = sources_[picture.source].path;
  if (picture.number) {
    row["frame"] = *picture.number;
    row["time"] = picture.frame.seconds;
  }
  if (!picture.frame.fault.empty()) row["error"] = picture.frame.fault;
  auto& list = row["detections"] = nlohmann::ordered_json::array();
  for (const auto& [box, score, label] : detections) {
    auto& entry = list.emplace_back();
    entry["box"] = {box.x1, box.y1, box.x2, box.y2};
    entry["score"] = score;
    entry["label"] = classes_[label].name;
  }
  return style_ == RowStyle::kJsonLines ? json_text(row) + "\n" : (rows_ == 0 ? "[" : ",") + json_text(row);
}

std::string RowPrinter::as_text(const Picture& picture, const std::vector<Detection>& detections) const {
  if (!picture.frame.fault.empty()) return "";
  std::string text = printable(sources_[picture.source].path);
  if (picture.number) text += fmt::format(", frame {} at {:.3f} s", *picture.number, picture.frame.seconds);
  text += fmt::format(": {} detection{}\n", detections.size(), detections.size() == 1 ? "" : "s");
  for (const auto& [box, score, label] : detections)
    text += fmt::format("  {:.3f}  {:7.1f} {:7.1f} {:7.1f} {:7.1f}  {}\n", score, box.x1, box.y1, box.x2,
                        box.y2, printable(classes_[label].name));
  return text;
}

void RowPrinter::show_progress(const Picture& picture) const {
  // It would be drawn over a list's one line.
  if (!log_is_terminal() || (style_ == RowStyle::kJson && isatty(STDOUT_FILENO) != 0)) return;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  const double done =
      (static_cast<double>(picture.source) + picture.share_done) / static_cast<double>(sources_.size());
  std::string place = fmt::format("{}/{}", picture.source + 1, sources_.size());
  if (picture.number) place += fmt::format(" frame {}", *picture.number);
  set_status_line(work_bar(place, done, static_cast<double>(rows_) / seconds,
                           done > 0 ? std::optional(seconds * (1 - done) / done) : std::nullopt,
                           terminal_columns()));
}

void RowPrinter::print(const Picture& picture, const std::vector<Detection>& detections) {
  const std::string text =
      style_ == RowStyle::kText ? as_text(picture, detections) : as_json(picture, detections);
  set_status_line("");
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw RunError("standard output cannot be written");
  ++rows_;
  show_progress(picture);
}

}  // namespace frcnn
