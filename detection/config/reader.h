#pragma once

#include <set>

#include "common/files.h"
#include "detection/config/config.h"
#include "detection/config/values.h"

namespace YAML {
class Node;
}

namespace frcnn {

struct Key {
  std::string name;
  Binding binding;
  std::string meaning;
};

// Every key, bound to the fields of `config`, with the keys of one section next to each other. See keys.cpp.
std::vector<Key> bind_keys(Config& config);

constexpr uint64_t kMaxConfigBytes = 1 << 18;

// Applies one layer of settings to a config: a single file, or the command line's overrides.
class ConfigReader {
 public:
  // Relative paths are tried from `folder` first, unless that is empty.
  explicit ConfigReader(Config& config, fs::path folder = {});

  void read_document(const YAML::Node& root, const std::string& origin);  // all but `base:`
  void read_override(const std::string& assignment);
  const std::set<std::string>& assigned() const { return assigned_; }

 private:
  void read_node(const std::string& name, const YAML::Node& node);
  void assign(const Key& key, RawValue raw);
  const Key* find(const std::string& name) const;
  bool is_section(const std::string& name) const;
  [[noreturn]] void refuse_unknown(const std::string& name) const;

  Config& config_;
  fs::path folder_;
  std::vector<Key> keys_;
  std::set<std::string> assigned_;
  int line_ = 0;
};

// The single YAML map in `text`, or a null node if the text is empty.
YAML::Node parse_yaml_map(const std::string& text, const std::string& origin);

}  // namespace frcnn
