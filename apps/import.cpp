#include "detection/commands/import.h"

#include "apps/commands.h"
#include "common/log.h"

namespace frcnn {

int import_command(Arguments& arguments) {
  ImportRequest request;
  auto& [weights, overrides, config, classes, out] = request;
  arguments.required("WEIGHTS", weights,
                     "A state dict of torchvision's FasterRCNN or MaskRCNN, as .pth or safetensors");
  arguments.optional("KEY=VALUE", overrides, "Changes to the config");
  arguments.required("--config", config, "A YAML file or a shipped config, such as torchvision_r50_fpn");
  arguments.optional("--classes", classes, "A text file with one class name a line");
  arguments.required("--out", out, "The model file to write");
  arguments.parse();

  const Model model = import_model(request);
  log_info("Wrote {}, a model of {} classes", out, model.classes.size());
  return 0;
}

}  // namespace frcnn
