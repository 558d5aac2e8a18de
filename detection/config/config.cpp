#include "detection/config/config.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "detection/config/reader.h"
#include "detection/config/recipe.h"

namespace frcnn {

Config load_config(const std::string& name_or_path, const std::vector<std::string>& overrides) {
  const ConfigLayers layers(name_or_path, overrides);
  return layers.on_top_of(layers.shipped()).config;
}

Config parse_config(const std::string& yaml, const std::string& origin) {
  if (yaml.size() > kMaxConfigBytes)
    throw InputError("{}: its config exceeds {} bytes", origin, kMaxConfigBytes);
  Config config;
  ConfigReader(config).read_document(parse_yaml_map(yaml, origin), origin);
  try {
    config.validate();
  } catch (const InputError& error) {
    throw InputError("{}: {}", origin, error.what());
  }
  return config;
}

void apply_overrides(Config& config, const std::vector<std::string>& overrides) {
  config = ConfigLayers("", overrides).on_top_of(config).config;
}

std::vector<KeyValue> list_keys(const Config& config) {
  Config copy = config;
  std::vector<KeyValue> values;
  for (const Key& key : bind_keys(copy)) {
    values.push_back({key.name, key.binding.write(), key.meaning, key.binding.choices});
  }
  return values;
}

std::string to_yaml(const Config& config) {
  std::string yaml;
  std::vector<std::string> previous;
  for (const KeyValue& entry : list_keys(config)) {
    const std::vector<std::string> parts = split(entry.key, '.');
    const auto shared = static_cast<size_t>(std::ranges::mismatch(parts, previous).in1 - parts.begin());
    for (size_t depth = shared; depth < parts.size(); ++depth) {
      const bool is_leaf = depth + 1 == parts.size();
      yaml += std::string(2 * depth, ' ') + parts[depth] + (is_leaf ? ": " + entry.value : ":") + "\n";
    }
    previous = parts;
  }
  return yaml;
}

}  // namespace frcnn
