#include "detection/commands/info.h"

#include "apps/commands.h"

namespace frcnn {
namespace {

void print_lines(const nlohmann::ordered_json& info) {
  const auto line = [](const char* title, const std::string& text) {
    fmt::print("{:<12}{}\n", title, printable(text));
  };
  const auto listed = [&](const char* key) { return join(info[key].get<std::vector<std::string>>(), ", "); };
  const auto& size = info["input_size"];
  line("classes", fmt::format("{}: {}", info["classes"].size(), listed("classes")));
  line("threshold", fmt::format("{:.3f}", info["min_score"].get<double>()));
  line("input",
       fmt::format("short side {}, long side up to {}", size["short_side"].dump(), size["max_side"].dump()) +
           (size["tile"] == 0 ? "" : ", in tiles of " + size["tile"].dump()));
  std::vector<std::string> heads;
  if (info["masks"] == true) heads.emplace_back("masks");
  if (info["rotated"] == true) heads.emplace_back("rotated boxes");
  if (!info["keypoints"].empty()) heads.emplace_back("keypoints");
  line("network", fmt::format("{}{}, {:.2f} million parameters", info["backbone"].get<std::string>(),
                              heads.empty() ? "" : " with " + join(heads, " and "),
                              info["parameters"].get<double>() / 1e6));
  if (!info["keypoints"].empty())
    line("keypoints", fmt::format("{}: {}", info["keypoints"].size(), listed("keypoints")));
  if (!info["data"].empty()) line("data", listed("data"));
  if (!info["step"].is_null())
    line("step",
         info["step"].dump() + (info["has_training_state"] == true ? ", from which the run can resume" : ""));
  if (!info["best_AP"].is_null())
    line("best AP", fmt::format("{:.1f} in validation", 100 * info["best_AP"].get<double>()));
  if (!info["version"].is_null()) line("written by", "frcnn " + info["version"].get<std::string>());
}

}  // namespace

int info_command(Arguments& arguments) {
  std::string file;
  bool json = false;
  arguments.required("MODEL", file, kModelHelp);
  arguments.flag("--json", json, "Print the description as JSON");
  arguments.parse();
  (json ? print_json : print_lines)(describe_model(file));
  return 0;
}

}  // namespace frcnn
