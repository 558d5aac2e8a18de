// docs/deployment.md describes the format. Files of version 1 must stay readable for ever: add optional keys,
// and change the meaning of none.

#include "detection/io/model_file.h"

#include <nlohmann/json.hpp>

#include "common/encoding.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "common/url.h"
#include "common/version.h"
#include "detection/heads/detector.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/sha256.h"
#include "detection/io/torch_file.h"
#include "detection/network/tensors.h"

namespace frcnn {
namespace {

using Json = nlohmann::json;
using Metadata = std::map<std::string, std::string>;

constexpr int kFormatVersion = 1;
constexpr const char* kVersionKey = "frcnn_format";
constexpr const char* kWriterKey = "frcnn_version";
constexpr const char* kCountersKey = "batch_counters";
constexpr const char* kDigestKey = "sha256";
constexpr std::string_view kStatePrefix = "train/";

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

// Of the contents and not of their layout, so that a copy which another program saved has it too.
std::string digest_of(const TensorMap& tensors, const Metadata& metadata) {
  Sha256 digest;
  const auto add = [&](std::string_view bytes) { digest.add(fmt::format("{}:", bytes.size())).add(bytes); };
  for (const auto& [key, value] : metadata) {
    add(key);
    add(value);
  }
  for (const auto& [name, tensor] : tensors) {
    add(name);
    add(shape_text(tensor.shape));
    add({tensor.values<char>().data(), tensor.bytes.size()});
  }
  return digest.hex();
}

Metadata with_digest(const TensorMap& tensors, Metadata metadata) {
  for (auto& [key, value] : metadata) value = as_valid_utf8(value);  // as the file will hold it
  std::string digest = digest_of(tensors, metadata);
  metadata[kDigestKey] = std::move(digest);
  return metadata;
}

// Takes the digest out of `part`. A file may have none.
void check_digest(TensorFile& part, const char* title, const std::string& origin) {
  const auto recorded = part.metadata.extract(kDigestKey);
  if (recorded.empty() || recorded.mapped() == digest_of(part.tensors, part.metadata)) return;
  if (!part.is_foreign) throw InputError("{}: is damaged: its {} does not match its digest", origin, title);
  log_warning("{}: another program has changed its {}, so damage would go unnoticed", origin, title);
}

Model parse_model(TensorFile file, const std::string& origin) {
  Model model{.config = parse_config(field(file, "config", origin), origin),
              .classes = parse_classes(file, origin),
              .min_score = json_field<double>(file, "min_score", origin),
              .weights = std::move(file.tensors)};
  if (model.min_score < 0 || model.min_score > 1) {
    throw InputError("{}: is damaged: its min_score is {}", origin, model.min_score);
  }
  model.written_by = writer_of(file);
  if (file.metadata.contains(kCountersKey)) {
    model.batch_counters = json_field<std::map<std::string, int64_t>>(file, kCountersKey, origin);
  }
  if (file.metadata.contains("step")) {
    model.standing = {json_field<int>(file, "step", origin)};
    if (file.metadata.contains("best_ap"))
      model.standing->best_ap = json_field<double>(file, "best_ap", origin);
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

// Brings the training state of an older checkpoint up to date. No other code knows of older forms, but for
// ConfigReader, which does the same for saved configs.
void migrate(Checkpoint& checkpoint) {
  Metadata& state = checkpoint.state.metadata;
  if (state.empty()) return;
  state.try_emplace("stale_validations", "0");
  if (std::optional<Standing>& standing = checkpoint.model.standing; !standing && state.contains("step")) {
    const auto number = [&](const char* key) {
      return state.contains(key) ? parse_double(state.at(key)).value_or(0) : 0;
    };
    standing = {static_cast<int>(parse_integer(state.at("step")).value_or(0))};
    if (number("best_at") > 0) standing->best_ap = number("best_ap");
  }
  HoldoutBy& rule = checkpoint.model.config.data.holdout_by;
  if (rule == HoldoutBy::kAuto) rule = HoldoutBy::kSource;
  // The name is a line, which that config's YAML may follow. An empty text stands for no record.
  if (auto shipped = state.extract("shipped_config"); shipped && !shipped.mapped().empty())
    state["shipped_config"] = split(shipped.mapped(), '\n').front();
}

Checkpoint read_parts(const fs::path& path, bool with_state) {
  const std::string origin = path.string();
  TensorFile file = read_safetensors(
      path, [&](const std::string& name) { return with_state || !name.starts_with(kStatePrefix); });
  require_known_version(file, origin);
  TensorFile state{take_state(file.tensors), take_state(file.metadata), file.is_foreign};
  check_digest(file, "model", origin);
  if (with_state) check_digest(state, "training state", origin);
  for (const auto& [name, tensor] : file.tensors) require_valid_weights(tensor, name, origin);
  for (const auto& [name, tensor] : state.tensors)
    require_valid_weights(tensor, std::string(kStatePrefix) + name, origin);
  Checkpoint checkpoint{parse_model(std::move(file), origin), std::move(state)};
  migrate(checkpoint);
  return checkpoint;
}

// What is left of the run whose file `path` cannot be read, as the end of a message.
std::string recovery_advice(const fs::path& path) {
  if (path.filename() != kLastFile && path.filename() != kBestFile) return {};
  for (const fs::path& file : {path.parent_path() / kLastFile, path.parent_path() / kBestFile}) {
    if (!holds_whole_model(file)) continue;
    return fmt::format(
        "\nThe model in {0} is whole: use that, or train on from it with model.weights={0} and another "
        "--out.",
        file.string());
  }
  return {};
}

// What is left of `data` says how labels are read and divided, which `eval --data` needs.
std::string exported_config(Config config) {
  config.model.weights = "none";
  config.model.classes_from.clear();
  DataOptions& data = config.data;
  data.more_paths.clear();
  data.path.clear();
  for (std::string* part : {&data.train, &data.val, &data.test, &data.images}) {
    const fs::path path = fs::path(*part).lexically_normal();
    if (path.is_absolute() || path.native().starts_with("..") || part->find("://") != part->npos)
      part->clear();
  }
  std::string yaml;
  bool is_of_training = false;
  for (const std::string& line : split(trim(to_yaml(config)), '\n')) {
    if (!line.starts_with(' '))
      is_of_training = line == "augment:" || line == "loss:" || line == "train:" || line == "dist:";
    if (!is_of_training) yaml += line + '\n';
  }
  return yaml;
}

void write_parts(const fs::path& path, const Model& model, Metadata metadata, const TensorFile* state) {
  metadata[kVersionKey] = std::to_string(kFormatVersion);
  if (!model.batch_counters.empty()) metadata[kCountersKey] = json_text(model.batch_counters);
  if (model.standing) metadata["step"] = json_text(model.standing->step);
  if (model.standing && model.standing->best_ap) metadata["best_ap"] = json_text(*model.standing->best_ap);
  metadata = with_digest(model.weights, std::move(metadata));
  std::map<std::string, const HostTensor*> tensors;
  for (const auto& [name, tensor] : model.weights) tensors[name] = &tensor;
  if (state != nullptr) {
    const std::string prefix(kStatePrefix);
    for (const auto& [name, tensor] : state->tensors) tensors[prefix + name] = &tensor;
    for (const auto& [key, value] : with_digest(state->tensors, state->metadata))
      metadata[prefix + key] = value;
  }
  write_safetensors(path, tensors, metadata);
}

}  // namespace

bool has_training_state(const TensorFile& file) {
  return std::ranges::any_of(file.metadata,
                             [](const auto& entry) { return entry.first.starts_with(kStatePrefix); });
}

std::string writer_of(const TensorFile& file) {
  return file.metadata.contains(kWriterKey) ? file.metadata.at(kWriterKey) : "";
}

bool is_model_file(const TensorFile& file) { return file.metadata.contains(kVersionKey); }

std::map<std::string, std::string> model_metadata(const Model& model) {
  std::vector<std::string> names;
  std::vector<std::string> ids;
  for (const ClassInfo& info : model.classes) {
    names.push_back(info.name);
    ids.push_back(info.id.json());
  }
  return {{"config", to_yaml(model.config)},
          {"classes", json_text(names)},
          {"class_ids", json_text(ids)},
          {"min_score", json_text(model.min_score)},
          {kWriterKey, version()}};
}

std::map<std::string, std::string> export_metadata(const Model& model) {
  Metadata metadata = model_metadata(model);
  metadata["config"] = exported_config(model.config);
  return metadata;
}

Checkpoint read_checkpoint(const fs::path& path, bool with_state_tensors) {
  try {
    return read_parts(path, with_state_tensors);
  } catch (const InputError& error) {
    throw InputError("{}{}", error.what(), recovery_advice(path));
  }
}

Model read_model(const fs::path& path) { return read_checkpoint(path, false).model; }

bool holds_model(const fs::path& path) {
  return !is_torch_file(path) && is_model_file(read_safetensors_header(path));
}

bool holds_whole_model(const fs::path& path) {
  try {
    read_parts(path, false);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

void write_checkpoint(const fs::path& path, const Checkpoint& checkpoint) {
  write_parts(path, checkpoint.model, model_metadata(checkpoint.model), &checkpoint.state);
}

void write_model(const fs::path& path, const Model& model) {
  write_parts(path, model, model_metadata(model), nullptr);
}

void write_export(const fs::path& path, const Model& model) {
  write_parts(path, model, export_metadata(model), nullptr);
}

void remove_credentials(const fs::path& path) {
  const std::string origin = path.string();
  const std::string weights =
      parse_config(field(read_safetensors_header(path), "config", origin), origin).model.weights;
  if (without_credentials(weights) == weights) return;
  const Checkpoint checkpoint = read_checkpoint(path);
  write_parts(path, checkpoint.model, model_metadata(checkpoint.model),
              checkpoint.state.metadata.empty() ? nullptr : &checkpoint.state);
}

}  // namespace frcnn
