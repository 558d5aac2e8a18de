#include "apps/commands.h"
#include "common/log.h"
#include "data/formats/writers/synthetic.h"

namespace frcnn {

int synth_command(Arguments& arguments) {
  std::string folder;
  int images = 400;
  int seed = 0;
  bool has_rows = false;
  arguments.required("DIR", folder, "A new or empty folder for the dataset");
  arguments.optional("--images", images, "The number of images over all three splits (default 400)");
  arguments.optional("--seed", seed, "Chooses the images (default 0)");
  arguments.flag("--rotated", has_rows, "Draw slanted rows of bars, for model.rotated=true");
  arguments.parse();

  write_synthetic(folder, images, seed, has_rows ? SyntheticScenes::kRows : SyntheticScenes::kFigures);
  log_info("wrote {} images to {}", images, folder);
  return 0;
}

}  // namespace frcnn
