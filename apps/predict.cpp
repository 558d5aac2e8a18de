#include "detection/commands/predict.h"

#include <unistd.h>

#include <chrono>
#include <csignal>

#include "apps/commands.h"
#include "apps/process.h"
#include "apps/signals.h"
#include "common/log.h"
#include "detection/report/progress.h"

namespace frcnn {
namespace {

// Prints each row as it comes, and on a terminal a progress bar.
class RowPrinter {
 public:
  enum class Style { kText, kJson, kJsonLines };

  RowPrinter(Style style, size_t sources) : style_(style), sources_(sources) {}
  RowPrinter(const RowPrinter&) = delete;
  RowPrinter& operator=(const RowPrinter&) = delete;

  // Closes a JSON list, so that an error leaves the rows before it readable.
  ~RowPrinter() {
    set_status_line("");
    if (style_ == Style::kJson && rows_ > 0) std::fputs("]\n", stdout);
  }

  void print(const Row& row) {
    std::string text = style_ == Style::kText ? to_text(row) : to_json(row);
    if (style_ == Style::kJson) text.insert(0, rows_ == 0 ? "[" : ",");
    if (style_ == Style::kJsonLines) text += '\n';
    set_status_line("");
    std::fwrite(text.data(), 1, text.size(), stdout);
    flush_output();
    ++rows_;
    show_progress(row.picture);
  }

 private:
  void show_progress(const Picture& picture) const {
    // It would be drawn over a list's one line.
    if (!log_is_terminal() || (style_ == Style::kJson && isatty(STDOUT_FILENO) != 0)) return;
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    const double done =
        (static_cast<double>(picture.source) + picture.share_done) / static_cast<double>(sources_);
    std::string place = fmt::format("{}/{}", picture.source + 1, sources_);
    if (picture.number) place += fmt::format(" frame {}", *picture.number);
    set_status_line(work_bar(place, done, static_cast<double>(rows_) / seconds,
                             done > 0 ? std::optional(seconds * (1 - done) / done) : std::nullopt,
                             terminal_columns()));
  }

  Style style_;
  size_t sources_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  size_t rows_ = 0;
};

}  // namespace

int predict_command(Arguments& arguments) {
  PredictRequest request;
  FileRequest& files = request.files;
  std::vector<std::string> words;
  std::string format = "coco", device = "auto";
  bool json = false, json_lines = false;
  arguments.required("MODEL", request.model, kModelHelp);
  arguments.required("SOURCE", words,
                     "Images, folders of them, or videos; and KEY=VALUE overrides, such as input.tile=1024");
  arguments.optional("--min-score", request.min_score,
                     "The lowest score shown; by default the model's own threshold");
  arguments.optional("--csv", files.detections_table, "Write a row for each detection to this file");
  arguments.optional("--counts", files.counts_table,
                     "Write a row for each image or frame, with the count of each class, to this file");
  arguments.optional("--every", request.every, "Take only every Nth frame of a video");
  arguments.optional("--draw", files.drawings,
                     "Write each image or video with its detections into this folder");
  arguments.optional("--crops", files.crops, "Write each detection as an image into this folder, by class");
  arguments.optional("--labels", files.labels,
                     "Write the images and their detections into this folder, as a dataset");
  arguments.optional("--format", format, "Of --labels: coco (the default), yolo, voc or cvat");
  arguments.flag("--keep-tree", files.keeps_tree, "Give the written files the subfolders of their sources");
  arguments.optional("--device", device, kDeviceHelp);
  arguments.flag("--json", json, "Print the detections as one JSON list");
  arguments.flag("--jsonl", json_lines, "Print them as a line of JSON for each image or frame");
  arguments.parse();

  if (json && json_lines) throw InputError("give --json or --jsonl, not both");
  if (arguments.given("--format") && files.labels.empty())
    throw InputError("--format needs --labels, the folder to write");
  files.format = label_format(format);
  for (const std::string& word : words) {
    const bool is_key = is_override(word) && word.substr(0, word.find('=')).find('/') == std::string::npos;
    (is_key ? request.overrides : request.sources).push_back(word);
  }
  if (request.sources.empty()) throw InputError("SOURCE is required; see `frcnn predict --help`");

  PredictJob job(request);
  prefer_huge_pages();
  tune_process();
  job.load(check_device(device));
  using enum RowPrinter::Style;
  std::optional<RowPrinter> rows(std::in_place, json ? kJson : (json_lines ? kJsonLines : kText),
                                 job.source_count());
  const auto end_rows = [&] {
    rows.reset();
    std::fflush(stdout);  // A failure is reported at the end, once the files are complete.
  };
  const std::stop_token stop = catch_stop_signals();
  // A closed pipe is then an error like any other, after which the files are left in order.
  if (!files.is_empty()) std::signal(SIGPIPE, SIG_IGN);
  job.run([&](const Row& row) { rows->print(row); }, end_rows, stop);
  return stop_signal() == 0 ? 0 : 128 + stop_signal();
}

}  // namespace frcnn
