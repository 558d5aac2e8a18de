#include "detection/commands/check.h"

#include "common/error.h"
#include "common/log.h"
#include "data/files/paths.h"
#include "data/formats/load_dataset.h"
#include "data/formats/writers/write_coco.h"
#include "data/images/images.h"
#include "detection/config/limits.h"
#include "detection/config/recipe.h"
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
void survey_limits(Survey& survey, Dataset& dataset, Recipe recipe) {
  Config& config = recipe.config;
  std::vector<const Split*> splits;
  for (const Split& split : dataset.splits) {
    if (split.name != "test") splits.push_back(&split);
  }
  const Density density = measure_density(splits, config.input);
  survey.densest = density.most;
  survey.raised_limits = fit_limits(config, density, recipe.given);
  if (std::string low = describe_low_limits(config, density); !low.empty())
    dataset.problems.push_back({normal_path(config.data.path), "limit_too_low", std::move(low)});
}

}  // namespace

void check_dataset(const CheckRequest& request,
                   const std::function<void(const Dataset&, const Survey&)>& report) {
  const auto& [data, overrides, config_name, draw_folder, coco_folder] = request;
  if (data.empty()) throw InputError("PATH is required; see `frcnn check --help`");
  const ConfigLayers layers(config_name, overrides);
  Recipe recipe = layers.on_top_of(layers.shipped());
  Config& config = recipe.config;
  config.data.set_paths(data);
  Dataset dataset = inspect_dataset(
      config.data, Images::kNeeded,
      config.model.data_use(
          {.masks = ShapeUse::kShown, .keypoints = ShapeUse::kShown, .rotated = ShapeUse::kShown}));
  check_outputs(dataset, plan_drawings(dataset, draw_folder), coco_folder);
  Survey survey =
      survey_dataset(dataset, config.data, config.input, config.model.anchors, config.model.levels());
  survey.config_name = config_name;
  survey_limits(survey, dataset, recipe);
  const Drawings drawings = plan_drawings(dataset, draw_folder);  // now without images that cannot be decoded
  check_outputs(dataset, drawings, coco_folder);
  report(dataset, survey);
  for (const auto& [image, file] : drawings) {
    cv::Mat rgb = read_image(*image, survey.bit_depth);
    draw_objects(rgb, image->objects, dataset.classes, dataset.skeleton.limbs);
    write_image(file, rgb);
  }
  if (!draw_folder.empty()) log_info("drew {} samples in {}", drawings.size(), draw_folder);
  if (!coco_folder.empty()) {
    refuse_invalid_annotations(dataset);
    write_coco(dataset, coco_folder);
    log_info("wrote {} COCO files in {}", dataset.splits.size(), coco_folder);
  }
  if (!survey.obstacle.empty()) throw InputError("{}", survey.obstacle);
}

}  // namespace frcnn
