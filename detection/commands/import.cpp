#include "detection/commands/import.h"

#include "common/error.h"
#include "data/dataset/classes.h"
#include "detection/config/detectron2_settings.h"
#include "detection/io/detectron2.h"
#include "detection/io/model_source.h"
#include "detection/io/outputs.h"
#include "detection/io/pretrained.h"
#include "detection/io/torchvision.h"

namespace frcnn {
namespace {

// detectron2 writes it into the folder of its checkpoints.
std::string config_beside(const fs::path& weights) {
  const fs::path beside = weights.parent_path() / "config.yaml";
  if (Detectron2Settings::is_such_a_file(beside)) return beside;
  throw InputError(
      "--config is required: detectron2's YAML file, or for torchvision's weights a config such as "
      "torchvision_r50_fpn");
}

}  // namespace

Model import_model(const ImportRequest& request) {
  const auto& [weights, overrides, given_config, classes, out] = request;
  Outputs outputs;
  outputs.add("--out", out, OutputKind::kExport);
  const std::string file = ModelSource::find(weights, "WEIGHTS").file;
  const std::string config = given_config.empty() ? config_beside(file) : given_config;
  for (const std::string& input : {file, config, classes}) outputs.spare(input);
  outputs.check();
  Model model =
      Detectron2Settings::is_such_a_file(config)
          ? import_detectron2(file, config, overrides, classes)
          : import_torchvision(file, load_config_for_weights(config, overrides, file).config, classes);
  chosen_classes(model.classes, model.config.test.classes);  // refuses unknown names
  write_model(out, model);
  return model;
}

}  // namespace frcnn
