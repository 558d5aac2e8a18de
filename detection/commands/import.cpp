#include "detection/commands/import.h"

#include "detection/io/model_source.h"
#include "detection/io/outputs.h"
#include "detection/io/pretrained.h"
#include "detection/io/torchvision.h"

namespace frcnn {

Model import_model(const ImportRequest& request) {
  const auto& [weights, overrides, config, classes, out] = request;
  Outputs outputs;
  outputs.add("--out", out, OutputKind::kExport);
  const std::string file = ModelSource::find(weights, "WEIGHTS").file;
  for (const std::string& input : {file, config, classes}) outputs.spare(input);
  outputs.check();
  Model model = import_torchvision(file, load_config_for_weights(config, overrides, file).config, classes);
  write_model(out, model);
  return model;
}

}  // namespace frcnn
