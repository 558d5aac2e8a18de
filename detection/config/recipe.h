#pragma once

#include <set>

#include "common/files.h"
#include "detection/config/config.h"

namespace frcnn {

constexpr size_t kMaxBaseChain = 16;

std::string read_config_text(const fs::path& file);  // as UTF-8

// A config as a call has asked for it, with `auto` wherever a run has yet to choose.
struct Recipe {
  Config config;
  std::set<std::string> given;  // by the user's files and overrides; never fitted to a model or the data
  std::string shipped_name;     // of the config that those build on; empty if there is none
};

struct ConfigSource {
  std::string origin;
  std::string text;
  fs::path folder;  // empty for a shipped config
};

// What a call says about its config: a chain of `base:` files, which begins with a shipped config or with the
// defaults, and then overrides. The user's own layers can also be put on another base.
class ConfigLayers {
 public:
  // As `load_config` takes them, but `name_or_path` may be empty.
  ConfigLayers(const std::string& name_or_path, std::vector<std::string> overrides);

  const Config& shipped() const { return shipped_.config; }
  const std::string& shipped_name() const { return shipped_.shipped_name; }

  Recipe on_top_of(Config base) const;  // validated

 private:
  void read_chain(const ConfigSource& source, std::vector<std::string> chain);

  Recipe shipped_;
  std::vector<ConfigSource> files_;  // the user's, each after its base
  std::vector<std::string> overrides_;
};

}  // namespace frcnn
