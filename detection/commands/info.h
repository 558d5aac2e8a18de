#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace frcnn {

// `frcnn info --json` of the model with this file name, URL or id.
nlohmann::ordered_json describe_model(const std::string& name);

}  // namespace frcnn
