#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "data/check/survey.h"
#include "data/check/write_coco.h"
#include "data/images.h"
#include "data/load_dataset.h"
#include "detection/config/config.h"
#include "detection/report/draw.h"

namespace frcnn {
namespace {

void draw_samples(const Dataset& dataset, int bit_depth, const fs::path& folder) {
  constexpr size_t kSamplesPerSplit = 16;
  constexpr size_t kLongestStem = 200;
  size_t drawn = 0;
  for (const Split& split : dataset.splits) {
    for (const ImageRecord* image : pick_samples(dataset, split, kSamplesPerSplit)) {
      cv::Mat rgb = read_image(*image, bit_depth);
      draw_objects(rgb, image->objects, dataset.classes);
      const std::string stem = fs::path(image->path).stem().string().substr(0, kLongestStem);
      write_image(folder / fmt::format("{}_{:02}_{}.jpg", split.name, ++drawn, stem), rgb);
    }
  }
  log_info("drew {} samples in {}", drawn, folder.string());
}

}  // namespace

int check_command(Arguments& arguments) {
  std::string path;
  std::vector<std::string> overrides;
  std::string draw_folder;
  std::string coco_folder;
  bool json = false;
  arguments.required("PATH", path, "A dataset folder, a COCO JSON file or a YOLO data.yaml");
  arguments.optional("KEY=VALUE", overrides, "Config keys under data, input and model.anchors");
  arguments.optional("--draw", draw_folder, "Draw samples of each split, with their boxes, in this folder");
  arguments.optional("--to-coco", coco_folder, "Write what was understood to this folder, as SPLIT.json");
  arguments.flag("--json", json, "Print the report as JSON");
  arguments.parse();

  Config config;
  apply_overrides(config, overrides);
  config.data.path = path;
  Dataset dataset = inspect_dataset(config.data, Images::kNeeded);
  const Survey survey = survey_dataset(dataset, config.data, config.input, config.model.anchors);
  fmt::print("{}", json ? survey_json(dataset, survey) : survey_text(dataset, survey));
  std::fflush(stdout);
  if (!draw_folder.empty()) draw_samples(dataset, survey.bit_depth, draw_folder);
  if (!coco_folder.empty()) {
    refuse_invalid_annotations(dataset);
    write_coco(dataset, coco_folder);
    log_info("wrote {} COCO files in {}", dataset.splits.size(), coco_folder);
  }
  if (!survey.obstacle.empty()) throw InputError("{}", survey.obstacle);
  return 0;
}

}  // namespace frcnn
