#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

#include "common/files.h"

namespace frcnn {

// A YAML config of detectron2, with the files that its `_BASE_` leads to.
class Detectron2Settings {
 public:
  static bool is_such_a_file(const fs::path& file);

  explicit Detectron2Settings(const fs::path& file);

  const std::string& origin() const { return origin_; }

  // The value of a dotted key, or else `fallback`, in one spelling: `[0.5, 1, true]` for `(.5, 1.0, True)`.
  std::string get(const std::string& key, const std::string& fallback) const;

  // The items of a list in that spelling. Any other value is a list of itself.
  std::vector<std::string> items(const std::string& key, const std::string& fallback) const;

 private:
  YAML::Node find(const std::string& key, const std::string& fallback) const;

  std::string origin_;
  std::vector<YAML::Node> layers_;  // each before its base
};

}  // namespace frcnn
