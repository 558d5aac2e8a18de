#include "detection/config/detectron2_settings.h"

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/syntax/yaml_documents.h"
#include "detection/config/reader.h"
#include "detection/config/recipe.h"

namespace frcnn {
namespace {

constexpr const char* kBaseKey = "_BASE_";
constexpr int kMostValues = 1000;  // in one setting

YAML::Node read_layer(const fs::path& file) { return parse_yaml_map(read_config_text(file), file.string()); }

std::optional<YAML::Node> node_at(YAML::Node node, const std::string& key) {
  for (const std::string& part : split(key, '.')) {
    if (!node.IsMap() || !std::as_const(node)[part]) return std::nullopt;
    node.reset(node[part]);
  }
  return node;
}

// An alias can make a list hold itself, so the values past `budget` are left out.
std::string spelling_of(const YAML::Node& node, int& budget) {
  if (node.IsMap() || --budget < 0) return "...";
  if (node.IsSequence()) {
    std::vector<std::string> items;
    for (auto item = node.begin(); item != node.end() && budget >= 0; ++item)
      items.push_back(spelling_of(*item, budget));
    return "[" + join(items, ", ") + "]";
  }
  const std::string& text = node.Scalar();
  if (const std::optional<double> number = parse_double(text)) return fmt::format("{}", *number);
  if (bool flag = false; YAML::convert<bool>::decode(node, flag)) return flag ? "true" : "false";
  return text == "None" ? "" : text;
}

}  // namespace

bool Detectron2Settings::is_such_a_file(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored) || (extension != ".yaml" && extension != ".yml")) return false;
  const YAML::Node root = read_layer(file);
  return node_at(root, "MODEL") || node_at(root, kBaseKey);
}

Detectron2Settings::Detectron2Settings(const fs::path& file) : origin_(file.string()) {
  for (fs::path next = file;;) {
    const std::optional<YAML::Node> base = node_at(layers_.emplace_back(read_layer(next)), kBaseKey);
    if (!base) return;
    if (layers_.size() > kMaxBaseChain)
      throw InputError("{}: _BASE_ leads through more than {} configs", origin_, kMaxBaseChain);
    next = next.parent_path() / base->Scalar();
    std::error_code ignored;
    if (!fs::is_regular_file(next, ignored)) {
      throw InputError(
          "{}: its _BASE_, '{}', is missing; give the config.yaml that detectron2 wrote into the run's "
          "OUTPUT_DIR, or what cfg.dump() returns",
          origin_, printable(next.string()));
    }
  }
}

YAML::Node Detectron2Settings::find(const std::string& key, const std::string& fallback) const {
  for (const YAML::Node& layer : layers_) {
    const std::optional<YAML::Node> node = node_at(layer, key);
    if (!node) continue;
    if (!node->IsScalar() || !node->Scalar().starts_with('(')) return *node;
    std::string tuple = node->Scalar();
    std::ranges::replace(tuple, '(', '[');
    std::ranges::replace(tuple, ')', ']');
    try {
      return load_yaml_documents(tuple, origin_).at(0);
    } catch (const YAML::Exception&) {
      throw InputError("{}: {} is '{}', which is no tuple", origin_, key, printable(node->Scalar()));
    }
  }
  return YAML::Load(fallback);
}

std::string Detectron2Settings::get(const std::string& key, const std::string& fallback) const {
  int budget = kMostValues;
  return spelling_of(find(key, fallback), budget);
}

std::vector<std::string> Detectron2Settings::items(const std::string& key,
                                                   const std::string& fallback) const {
  const YAML::Node node = find(key, fallback);
  int budget = kMostValues;
  if (!node.IsSequence()) return {spelling_of(node, budget)};
  std::vector<std::string> all;
  for (const YAML::Node& item : node) all.push_back(spelling_of(item, budget));
  return all;
}

}  // namespace frcnn
