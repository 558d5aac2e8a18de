#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <vector>

namespace frcnn {

// The documents of `text` that are not empty. Throws YAML::Exception for wrong syntax, and an InputError that
// names `file` past the limits on nesting and aliases.
std::vector<YAML::Node> load_yaml_documents(const std::string& text, const std::string& file);

}  // namespace frcnn
