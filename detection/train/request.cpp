#include "detection/train/request.h"

#include "common/error.h"
#include "detection/io/model_file.h"
#include "detection/io/pretrained.h"

namespace frcnn {
namespace {

Recipe resumed_recipe(const TrainRequest& request) {
  const Checkpoint saved = read_checkpoint(request.folder / kLastFile, /*with_state_tensors=*/false);
  const ConfigLayers layers(request.config, request.overrides);
  // A call that names another shipped config means its values, which are then held against the run's.
  const auto began_with = saved.state.metadata.find("shipped_config");
  const bool names_another = !layers.shipped_name().empty() && began_with != saved.state.metadata.end() &&
                             began_with->second != layers.shipped_name();
  return layers.on_top_of(names_another ? layers.shipped() : saved.model.config);
}

Recipe fresh_recipe(const TrainRequest& request) {
  if (!request.config.empty()) return load_config_for_weights(request.config, request.overrides);
  const fs::path saved = request.folder / "config.yaml";
  if (request.resume && fs::exists(saved)) return load_config_for_weights(saved, request.overrides);
  throw InputError("{}: holds no run to resume; to start one there, name a config such as small",
                   request.folder.string());
}

}  // namespace

bool TrainRequest::continues_a_run() const { return resume && fs::exists(folder / kLastFile); }

Recipe recipe_of(const TrainRequest& request) {
  if (request.resume && request.folder.empty())
    throw InputError("--resume needs --out, the folder of the run to continue");
  if (request.config.empty() && !request.resume) {
    Config probe;
    apply_overrides(probe, request.overrides);  // It knows the settings of other trainers.
    throw InputError("CONFIG is required, as in `frcnn train small --data DATA`; see `frcnn train --help`");
  }
  Recipe recipe = request.continues_a_run() ? resumed_recipe(request) : fresh_recipe(request);
  if (!request.data.empty()) recipe.config.data.set_paths(request.data);
  return recipe;
}

}  // namespace frcnn
