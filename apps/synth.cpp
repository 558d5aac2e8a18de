#include "apps/commands.h"
#include "common/log.h"
#include "data/formats/writers/synthetic.h"

namespace frcnn {

int synth_command(Arguments& arguments) {
  std::string folder;
  int images = 400;
  int seed = 0;
  arguments.required("DIR", folder, "A new or empty folder for the dataset");
  arguments.optional("--images", images, "The number of images over all three splits (default 400)");
  arguments.optional("--seed", seed, "Chooses the images (default 0)");
  arguments.parse();

  write_synthetic(folder, images, seed);
  log_info("wrote {} images to {}", images, folder);
  return 0;
}

}  // namespace frcnn
