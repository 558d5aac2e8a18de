#include "detection/commands/check.h"

#include <utility>

#include "apps/commands.h"

namespace frcnn {

int check_command(Arguments& arguments) {
  CheckRequest request;
  auto& [data, overrides, config_name, draw_folder, coco_folder] = request;
  std::string path;
  bool json = false;
  arguments.optional("PATH", path, "A dataset folder, a COCO JSON file or a YOLO data.yaml");
  arguments.optional("KEY=VALUE", overrides, "Config keys under data, input and model.anchors");
  arguments.repeated("--data", data, "A dataset to join to PATH, or in its place");
  arguments.optional("--config", config_name,
                     "The config that will be trained, for its input size and anchors");
  arguments.optional("--draw", draw_folder, "Draw samples of each split, with their labels, in this folder");
  arguments.optional("--to-coco", coco_folder, "Write what was understood to this folder, as SPLIT.json");
  arguments.flag("--json", json, "Print the report as JSON");
  arguments.parse();
  if (!data.empty() && is_override(path)) overrides.insert(overrides.begin(), std::exchange(path, {}));
  if (!path.empty()) data.insert(data.begin(), path);

  check_dataset(request, [&](const Dataset& dataset, const Survey& survey) {
    fmt::print("{}", json ? survey_json(dataset, survey) : survey_text(dataset, survey));
    std::fflush(stdout);
  });
  return 0;
}

}  // namespace frcnn
