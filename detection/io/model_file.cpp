// docs/deployment.md describes the format. Files of version 1 must stay readable for ever: add optional keys,
// and change the meaning of none.

#include "detection/io/model_file.h"

#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"
#include "detection/io/weight_check.h"

namespace frcnn {
namespace {

using Json = nlohmann::json;

constexpr int kFormatVersion = 1;
constexpr const char* kVersionKey = "frcnn_format";
constexpr const char* kCountersKey = "batch_counters";
constexpr std::string_view kStatePrefix = "train/";

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

const std::string& field(const TensorFile& file, const char* key, const std::string& origin) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) throw InputError("{}: is damaged: its metadata lacks '{}'", origin, key);
  return found->second;
}

void require_known_version(const TensorFile& file, const std::string& origin) {
  if (!is_model_file(file)) {
    throw InputError(
        "{}: is not a model of frcnn: it holds no config or classes. Bare weights go to `frcnn import` or "
        "model.weights",
        origin);
  }
  const std::optional<int64_t> version = parse_integer(field(file, kVersionKey, origin));
  if (!version || *version < 1) throw InputError("{}: is damaged: its format version is not valid", origin);
  if (*version > kFormatVersion) {
    throw InputError("{}: has format version {}, and this program reads up to {}; use a newer frcnn", origin,
                     *version, kFormatVersion);
  }
}

template <typename T>
T json_field(const TensorFile& file, const char* key, const std::string& origin) {
  try {
    return Json::parse(field(file, key, origin)).get<T>();
  } catch (const Json::exception&) {
    throw InputError("{}: is damaged: '{}' in its metadata is malformed", origin, key);
  }
}

// An id is kept as the text of its JSON literal, so that no digit of a long number is lost.
std::string id_literal(const Id& id) { return id.is_number ? id.text : to_text(id.text); }

Id parse_id(const std::string& literal, const std::string& origin) {
  const Json value = Json::parse(literal, nullptr, false);
  if (value.is_string()) return {value.get<std::string>(), false};
  if (!value.is_number()) throw InputError("{}: is damaged: '{}' is not a class id", origin, literal);
  return {literal, true};
}

std::vector<ClassInfo> parse_classes(const TensorFile& file, const std::string& origin) {
  const auto names = json_field<std::vector<std::string>>(file, "classes", origin);
  const auto ids = json_field<std::vector<std::string>>(file, "class_ids", origin);
  if (names.empty() || names.size() != ids.size()) {
    throw InputError("{}: is damaged: it has {} class names and {} ids", origin, names.size(), ids.size());
  }
  std::vector<ClassInfo> classes;
  classes.reserve(names.size());
  for (size_t index = 0; index < names.size(); ++index) {
    classes.push_back({names[index], parse_id(ids[index], origin)});
  }
  return classes;
}

Model parse_model(TensorFile file, const std::string& origin) {
  require_known_version(file, origin);
  Model model{.config = parse_config(field(file, "config", origin), origin),
              .classes = parse_classes(file, origin),
              .min_score = json_field<double>(file, "min_score", origin),
              .weights = std::move(file.tensors)};
  if (model.min_score < 0 || model.min_score > 1) {
    throw InputError("{}: is damaged: its min_score is {}", origin, model.min_score);
  }
  if (file.metadata.contains(kCountersKey)) {
    model.batch_counters = json_field<std::map<std::string, int64_t>>(file, kCountersKey, origin);
  }
  const Network network = describe_network(model.config.model, static_cast<int>(model.classes.size()));
  if (const std::string mismatch = find_mismatch(model.weights, list_tensors(network)); !mismatch.empty()) {
    throw InputError("{}: is at odds with its own config: {}", origin, mismatch);
  }
  return model;
}

// Moves the entries under kStatePrefix out of `all`, and drops the prefix.
template <typename Map>
Map take_state(Map& all) {
  Map state;
  auto entry = all.lower_bound(std::string(kStatePrefix));
  for (; entry != all.end() && entry->first.starts_with(kStatePrefix); entry = all.erase(entry)) {
    state[entry->first.substr(kStatePrefix.size())] = std::move(entry->second);
  }
  return state;
}

void write_parts(const fs::path& path, const Model& model, const TensorFile& state) {
  const std::string prefix(kStatePrefix);
  std::map<std::string, const HostTensor*> tensors;
  for (const auto& [name, tensor] : model.weights) tensors[name] = &tensor;
  for (const auto& [name, tensor] : state.tensors) tensors[prefix + name] = &tensor;
  std::map<std::string, std::string> metadata = model_metadata(model);
  metadata[kVersionKey] = std::to_string(kFormatVersion);
  if (!model.batch_counters.empty()) metadata[kCountersKey] = to_text(model.batch_counters);
  for (const auto& [key, value] : state.metadata) metadata[prefix + key] = value;
  write_safetensors(path, tensors, metadata);
}

}  // namespace

void require_other_file(const fs::path& source, const fs::path& out) {
  std::error_code missing;
  if (fs::equivalent(source, out, missing))
    throw InputError("{}: is the file being read; give another --out", out.string());
}

bool is_model_file(const TensorFile& file) { return file.metadata.contains(kVersionKey); }

std::map<std::string, std::string> model_metadata(const Model& model) {
  std::vector<std::string> names;
  std::vector<std::string> ids;
  for (const ClassInfo& info : model.classes) {
    names.push_back(info.name);
    ids.push_back(id_literal(info.id));
  }
  return {{"config", to_yaml(model.config)},
          {"classes", to_text(names)},
          {"class_ids", to_text(ids)},
          {"min_score", to_text(model.min_score)}};
}

Checkpoint read_checkpoint(const fs::path& path) {
  TensorFile file = read_safetensors(path);
  TensorFile state{take_state(file.tensors), take_state(file.metadata)};
  return {parse_model(std::move(file), path.string()), std::move(state)};
}

Model read_model(const fs::path& path) {
  const auto is_weight = [](const std::string& name) { return !name.starts_with(kStatePrefix); };
  return parse_model(read_safetensors(path, is_weight), path.string());
}

void write_checkpoint(const fs::path& path, const Checkpoint& checkpoint) {
  write_parts(path, checkpoint.model, checkpoint.state);
}

void write_model(const fs::path& path, const Model& model) { write_parts(path, model, {}); }

}  // namespace frcnn
