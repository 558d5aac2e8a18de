#include "detection/commands/info.h"

#include "data/dataset/classes.h"
#include "detection/heads/detector.h"
#include "detection/io/model_source.h"
#include "detection/network/tensors.h"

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

}  // namespace

Json describe_model(const std::string& name) {
  const ModelSource source = ModelSource::find(name, "MODEL");
  const Model model = source.read();
  const std::optional<Standing>& standing = model.standing;
  const InputOptions& input = model.config.input;
  Json info;
  info["classes"] = class_names(model.classes);
  info["min_score"] = model.min_score;
  info["input_size"] = {{"short_side", input.short_side}, {"max_side", input.max_side}, {"tile", input.tile}};
  info["backbone"] = model.config.model.backbone;
  info["masks"] = model.config.model.masks;
  info["keypoints"] = model.config.model.shapes().skeleton.names;
  info["rotated"] = model.config.model.rotated;
  info["parameters"] = count_parameters(model);
  info["step"] = standing ? Json(standing->step) : Json();
  info["best_AP"] = standing && standing->best_ap ? Json(*standing->best_ap) : Json();
  info["data"] = model.config.data.path.empty() ? Json::array() : Json(model.config.data.paths());
  info["has_training_state"] =
      source.coco == nullptr && has_training_state(read_safetensors_header(source.file));
  info["version"] = model.written_by.empty() ? Json() : Json(model.written_by);
  return info;
}

}  // namespace frcnn
