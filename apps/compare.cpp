#include "detection/commands/compare.h"

#include "apps/commands.h"
#include "detection/eval/evaluation.h"
#include "detection/report/progress.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;
using Cells = std::vector<std::string>;

std::string text_of(const Json& value) {
  if (value.is_null()) return "-";
  return printable(value.is_string() ? value.get<std::string>() : json_text(value));
}

Cells column_of(const Json& run) {
  const Json& best = run["best"];
  const auto metric = [&](const char* name) {
    return best.contains(name) ? percent(best[name].get<double>()) : "-";
  };
  const Json& rate = run["images_per_s"];
  Cells cells{text_of(run["run"]),
              metric("AP"),
              metric("AP50"),
              metric("AP75"),
              metric("rotated_AP"),
              metric("masks_AP"),
              metric("keypoints_AP"),
              best.is_null() ? "-" : text_of(best["step"]),
              text_of(run["steps"]),
              duration_text(run["train_seconds"].get<double>()),
              rate.is_null() ? "-" : fmt::format("{:.1f}", rate.get<double>()),
              text_of(run["version"]),
              ""};
  for (const Json& value : run["config"]) cells.push_back(text_of(value));
  return cells;
}

void print_table(const Json& comparison) {
  Cells lines{"",
              "AP",
              "AP50",
              "AP75",
              "rotated AP",
              "mask AP",
              "keypoint AP",
              "best at step",
              "steps",
              "training time",
              "images a second",
              "version",
              ""};
  for (const Json& key : comparison["keys"]) lines.push_back(text_of(key));
  for (const Json& run : comparison["runs"]) {
    size_t width = 0;
    for (const std::string& line : lines) width = std::max(width, line.size());
    const Cells cells = column_of(run);
    for (size_t row = 0; row < lines.size(); ++row) {
      if (!cells[row].empty()) lines[row] = fmt::format("{:<{}}  {}", lines[row], width, cells[row]);
    }
  }
  constexpr size_t kFirstShapeLine = 4;
  for (size_t shape = kShapeApNames.size(); shape-- > 0;) {
    const auto has_it = [&](const Json& run) { return run["best"].contains(kShapeApNames[shape]); };
    if (std::ranges::none_of(comparison["runs"], has_it))
      lines.erase(std::next(lines.begin(), static_cast<int>(kFirstShapeLine + shape)));
  }
  if (comparison["keys"].empty()) lines.emplace_back("The configs are the same.");
  fmt::print("{}\n", join(lines, "\n"));
}

}  // namespace

int compare_command(Arguments& arguments) {
  std::vector<std::string> folders;
  bool json = false;
  arguments.required("RUN", folders, "The folders of the runs");
  arguments.flag("--json", json, "Print the comparison as JSON");
  arguments.parse();
  (json ? print_json : print_table)(compare_runs(folders));
  return 0;
}

}  // namespace frcnn
