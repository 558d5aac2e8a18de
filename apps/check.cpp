#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "data/check/survey.h"
#include "data/check/write_coco.h"
#include "data/files/paths.h"
#include "data/formats/load_dataset.h"
#include "data/images/images.h"
#include "detection/config/limits.h"
#include "detection/io/outputs.h"
#include "detection/report/draw.h"

namespace frcnn {
namespace {

using Drawings = std::vector<std::pair<const ImageRecord*, fs::path>>;

Drawings plan_drawings(const Dataset& dataset, const fs::path& folder) {
  constexpr size_t kSamplesPerSplit = 16;
  constexpr size_t kLongestStem = 200;
  Drawings drawings;
  for (const Split& split : dataset.splits) {
    for (const ImageRecord* image : pick_samples(dataset, split, folder.empty() ? 0 : kSamplesPerSplit)) {
      const std::string stem = fs::path(image->path).stem().string().substr(0, kLongestStem);
      drawings.emplace_back(image,
                            folder / fmt::format("{}_{:02}_{}.jpg", split.name, drawings.size() + 1, stem));
    }
  }
  return drawings;
}

void check_outputs(const Dataset& dataset, const Drawings& drawings, const fs::path& coco_folder) {
  Outputs outputs;
  for (const auto& [image, file] : drawings) outputs.add("--draw", file, OutputKind::kDrawing);
  for (const Split& split : dataset.splits) {
    if (!coco_folder.empty()) outputs.add("--to-coco", coco_file(coco_folder, split), OutputKind::kCoco);
  }
  outputs.spare(dataset);
  outputs.check();
}

// As training would fit them.
void survey_limits(Survey& survey, Dataset& dataset, Config config) {
  std::vector<const Split*> splits;
  for (const Split& split : dataset.splits) {
    if (split.name != "test") splits.push_back(&split);
  }
  const Density density = measure_density(splits, config.input);
  survey.densest = density.most;
  survey.raised_limits = fit_limits(config, density);
  if (std::string low = describe_low_limits(config, density); !low.empty())
    dataset.problems.push_back({normal_path(config.data.path), "limit_too_low", std::move(low)});
}

}  // namespace

int check_command(Arguments& arguments) {
  std::string path;
  std::vector<std::string> data;
  std::vector<std::string> overrides;
  std::string config_name;
  std::string draw_folder;
  std::string coco_folder;
  bool json = false;
  arguments.optional("PATH", path, "A dataset folder, a COCO JSON file or a YOLO data.yaml");
  arguments.optional("KEY=VALUE", overrides, "Config keys under data, input and model.anchors");
  arguments.repeated("--data", data, "A dataset to join to PATH, or in its place");
  arguments.optional("--config", config_name,
                     "The config that will be trained, for its input size and anchors");
  arguments.optional("--draw", draw_folder, "Draw samples of each split, with their boxes, in this folder");
  arguments.optional("--to-coco", coco_folder, "Write what was understood to this folder, as SPLIT.json");
  arguments.flag("--json", json, "Print the report as JSON");
  arguments.parse();
  if (!data.empty() && is_override(path)) overrides.insert(overrides.begin(), std::exchange(path, {}));
  if (!path.empty()) data.insert(data.begin(), path);
  if (data.empty()) throw InputError("PATH is required; see `frcnn check --help`");

  Config config = config_name.empty() ? Config() : load_config(config_name);
  apply_overrides(config, overrides);
  config.data.set_paths(data);
  Dataset dataset = inspect_dataset(config.data, Images::kNeeded);
  check_outputs(dataset, plan_drawings(dataset, draw_folder), coco_folder);
  Survey survey =
      survey_dataset(dataset, config.data, config.input, config.model.anchors, config.model.levels());
  survey.config_name = config_name;
  survey_limits(survey, dataset, config);
  const Drawings drawings =
      plan_drawings(dataset, draw_folder);  // without the images that decoding found bad
  check_outputs(dataset, drawings, coco_folder);
  fmt::print("{}", json ? survey_json(dataset, survey) : survey_text(dataset, survey));
  std::fflush(stdout);
  for (const auto& [image, file] : drawings) {
    cv::Mat rgb = read_image(*image, survey.bit_depth);
    draw_objects(rgb, image->objects, dataset.classes);
    write_image(file, rgb);
  }
  if (!draw_folder.empty()) log_info("drew {} samples in {}", drawings.size(), draw_folder);
  if (!coco_folder.empty()) {
    refuse_invalid_annotations(dataset);
    write_coco(dataset, coco_folder);
    log_info("wrote {} COCO files in {}", dataset.splits.size(), coco_folder);
  }
  if (!survey.obstacle.empty()) throw InputError("{}", survey.obstacle);
  return 0;
}

}  // namespace frcnn
