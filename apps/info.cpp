#include <nlohmann/json.hpp>

#include "apps/commands.h"
#include "data/dataset/classes.h"
#include "detection/io/model_source.h"
#include "detection/network/tensors.h"
#include "detection/train/run_state.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

size_t count_parameters(const Model& model) {
  size_t count = 0;
  for (const TensorSpec& spec :
       list_tensors(describe_network(model.config.model, static_cast<int>(model.classes.size())))) {
    if (spec.role != TensorRole::kRunningMean && spec.role != TensorRole::kRunningVariance)
      count += model.weights.at(spec.name).values<float>().size();
  }
  return count;
}

Json describe(const ModelSource& source) {
  const fs::path& file = source.file;
  const Model model = source.read();
  const bool can_resume = !source.is_coco && has_training_state(read_safetensors_header(file));
  // The first releases recorded it in the training state alone.
  const std::optional<Standing> standing =
      !model.standing && can_resume ? RunState::load(read_checkpoint(file).state).standing() : model.standing;
  const std::vector<KeyValue> keys = list_keys(model.config);
  const InputOptions& input = model.config.input;
  Json info;
  info["classes"] = class_names(model.classes);
  info["min_score"] = model.min_score;
  info["input_size"] = {{"short_side", input.short_side}, {"max_side", input.max_side}, {"tile", input.tile}};
  info["backbone"] = std::ranges::find(keys, "model.backbone", &KeyValue::key)->value;
  info["parameters"] = count_parameters(model);
  info["step"] = standing ? Json(standing->step) : Json();
  info["best_AP"] = standing && standing->best_ap ? Json(*standing->best_ap) : Json();
  info["data"] = model.config.data.path.empty() ? Json::array() : Json(model.config.data.paths());
  info["has_training_state"] = can_resume;
  return info;
}

void print_lines(const Json& info) {
  const auto line = [](const char* title, const std::string& text) {
    fmt::print("{:<12}{}\n", title, printable(text));
  };
  const auto listed = [&](const char* key) { return join(info[key].get<std::vector<std::string>>(), ", "); };
  const Json& size = info["input_size"];
  line("classes", fmt::format("{}: {}", info["classes"].size(), listed("classes")));
  line("threshold", fmt::format("{:.3f}", info["min_score"].get<double>()));
  line("input",
       fmt::format("short side {}, long side up to {}", size["short_side"].dump(), size["max_side"].dump()) +
           (size["tile"] == 0 ? "" : ", in tiles of " + size["tile"].dump()));
  line("network", fmt::format("{}, {:.2f} million parameters", info["backbone"].get<std::string>(),
                              info["parameters"].get<double>() / 1e6));
  if (!info["data"].empty()) line("data", listed("data"));
  if (!info["step"].is_null())
    line("step",
         info["step"].dump() + (info["has_training_state"] == true ? ", from which the run can resume" : ""));
  if (!info["best_AP"].is_null())
    line("best AP", fmt::format("{:.1f} in validation", 100 * info["best_AP"].get<double>()));
}

}  // namespace

int info_command(Arguments& arguments) {
  std::string file;
  bool json = false;
  arguments.required("MODEL", file, kModelHelp);
  arguments.flag("--json", json, "Print the description as JSON");
  arguments.parse();
  (json ? print_json : print_lines)(describe(ModelSource::find(file, "MODEL")));
  return 0;
}

}  // namespace frcnn
