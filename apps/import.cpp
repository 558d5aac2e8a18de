#include "detection/commands/import.h"

#include "apps/commands.h"
#include "common/log.h"

namespace frcnn {

int import_command(Arguments& arguments) {
  ImportRequest request;
  auto& [weights, overrides, config, classes, out] = request;
  arguments.required("WEIGHTS", weights,
                     "An R-CNN of torchvision or detectron2, as .pth, .pkl or safetensors");
  arguments.optional("KEY=VALUE", overrides, "Changes to the config");
  arguments.optional(
      "--config", config,
      "A config such as torchvision_r50_fpn, or detectron2's (default: config.yaml beside WEIGHTS)");
  arguments.optional("--classes", classes, "A text file with one class name a line");
  arguments.required("--out", out, "The model file to write");
  arguments.parse();

  const Model model = import_model(request);
  log_info("Wrote {}, a model of {} classes", out, model.classes.size());
  return 0;
}

}  // namespace frcnn
