#include "detection/commands/compare.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/url.h"
#include "detection/eval/measure.h"
#include "detection/io/model_file.h"
#include "detection/report/metrics_file.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

Config config_of(const fs::path& folder) {
  constexpr uint64_t kMaxConfigBytes = 1 << 24;
  const fs::path file = folder / "config.yaml";
  if (!fs::exists(file))
    throw InputError("{}: is not the folder of a run, since it has no config.yaml", folder.string());
  return parse_config(read_file(file, kMaxConfigBytes), file.string());
}

Json version_of(const fs::path& folder) {
  for (const char* name : {kLastFile, kBestFile}) {
    if (!fs::exists(folder / name)) continue;
    const std::string version = writer_of(read_safetensors_header(folder / name));
    return version.empty() ? Json() : Json(version);
  }
  return {};
}

// The time is that of the steps alone, so neither validation nor a pause before resuming counts.
Json describe_run(const std::string& folder, const Config& config) {
  Json best;
  int steps = 0, timed_steps = 0;
  double seconds = 0, best_ap = 0;
  for (const MetricsRow& row : read_metrics(fs::path(folder) / "metrics.jsonl")) {
    steps = std::max(steps, row.step);
    if (row.kind == kTrainRow && row.value("images_per_s") > 0) {
      seconds += 1.0 * (row.step - timed_steps) * config.train.batch_size / row.value("images_per_s");
      timed_steps = row.step;
    }
    double ap = row.value("AP");
    for (const char* name : kShapeApNames) ap = row.value(name) >= 0 ? row.value(name) : ap;
    if (row.kind != kValidationRow || !(ap >= best_ap)) continue;
    best_ap = ap;
    best = {{"step", row.step},
            {"AP", row.value("AP")},
            {"AP50", row.value("AP50")},
            {"AP75", row.value("AP75")}};
    for (const char* name : kShapeApNames) {
      if (row.value(name) >= 0) best[name] = row.value(name);
    }
  }
  return {
      {"run", folder},
      {"version", version_of(folder)},
      {"steps", steps},
      {"best", best},
      {"train_seconds", seconds},
      {"images_per_s", seconds > 0 ? Json(1.0 * timed_steps * config.train.batch_size / seconds) : Json()},
      {"config", Json::object()}};
}

// A number, a truth value or a list stays one, where JSON writes it as YAML does.
Json typed(const std::string& yaml) {
  const std::string text = hide_credentials_in(yaml);
  return Json::accept(text) ? Json::parse(text) : Json(text);
}

}  // namespace

Json compare_runs(const std::vector<std::string>& folders) {
  Json runs = Json::array(), differing = Json::array();
  std::vector<std::vector<KeyValue>> configs;
  for (const std::string& folder : folders) {
    const Config config = config_of(folder);
    configs.push_back(list_keys(config));
    runs.push_back(describe_run(folder, config));
  }
  for (size_t index = 0; index < configs.front().size(); ++index) {
    const KeyValue& first = configs.front()[index];
    if (std::ranges::all_of(configs, [&](const auto& keys) { return keys[index].value == first.value; }))
      continue;
    differing.push_back(first.key);
    for (size_t run = 0; run < configs.size(); ++run)
      runs[run]["config"][first.key] = typed(configs[run][index].value);
  }
  return {{"keys", differing}, {"runs", runs}};
}

}  // namespace frcnn
