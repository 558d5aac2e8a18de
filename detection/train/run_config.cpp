#include "detection/train/run_config.h"

#include <fmt/core.h>

#include <utility>

#include "common/error.h"
#include "data/dataset/classes.h"
#include "detection/config/limits.h"
#include "detection/io/model_file.h"
#include "detection/io/pretrained.h"

namespace frcnn {
namespace {

Config with_data(Config config, const ConfigCall& call) {
  if (!call.data.empty()) config.data.set_paths(call.data);
  return config;
}

// Gives `shipped` the value that `saved` has wherever it differs from what it was `before`.
void take_saved_values(Config& shipped, const Config& before, const Config& saved) {
  const std::vector<KeyValue> now = list_keys(shipped);
  const std::vector<KeyValue> then = list_keys(before);
  const std::vector<KeyValue> kept = list_keys(saved);
  std::string yaml;
  for (size_t index = 0; index < now.size(); ++index) {
    // Every key is written, since train.epochs alone would clear train.steps.
    yaml += fmt::format("{}: {}\n", now[index].key,
                        (now[index].value == then[index].value ? now : kept)[index].value);
  }
  shipped = parse_config(yaml, "the run's config");
}

}  // namespace

RunConfig fresh_config(const ConfigCall& call) {
  RunConfig run;
  const auto record = [&](const std::string& name, Config& shipped) {
    run.shipped = name + "\n" + to_yaml(shipped);
  };
  run.config = with_data(load_config_for_weights(call.name_or_path, call.overrides, {}, record), call);
  return run;
}

RunConfig resumed_config(const ConfigCall& call, const fs::path& folder) {
  const fs::path last = folder / kLastFile;
  if (!fs::exists(last)) {
    if (!call.name_or_path.empty()) return fresh_config(call);
    if (fs::exists(folder / "config.yaml"))
      return fresh_config({folder / "config.yaml", call.overrides, call.data});
    throw InputError("{}: holds no run to resume; to start one there, name a config such as small",
                     folder.string());
  }
  const Model model = read_model(last);
  const Config& saved = model.config;
  RunConfig run{saved, read_safetensors_header(last).metadata["train/shipped_config"]};
  const auto keep_the_runs_values = [&](const std::string& name, Config& shipped) {
    if (run.shipped.empty()) {
      shipped = saved;  // In a run without the record, nothing tells the user's values from the shipped ones.
    } else if (run.shipped.starts_with(name + "\n")) {
      take_saved_values(shipped, parse_config(run.shipped.substr(name.size() + 1), last.string()), saved);
    }
  };
  if (call.name_or_path.empty()) {
    apply_overrides(run.config, call.overrides);
  } else {
    run.config = load_config(call.name_or_path, call.overrides, keep_the_runs_values);
    restore_limits(run.config, saved);
  }
  run.config = with_data(run.config, call);
  // What `auto` chose stays as the run began with it, though the rate would follow a new length.
  if (run.config.train.lr == kAuto) run.config.train.lr = saved.train.lr;
  if (AnchorOptions& anchors = run.config.model.anchors; std::exchange(anchors.fits_data, false))
    anchors.sizes = saved.model.anchors.sizes;
  DataOptions& data = run.config.data;
  if (data.holdout_by == HoldoutBy::kAuto) {
    data.holdout_by = saved.data.holdout_by;
    data.holdout_of = saved.data.holdout_of;
  }
  data.is_of_a_run = true;
  data.model_classes = class_names(model.classes);
  return run;
}

}  // namespace frcnn
