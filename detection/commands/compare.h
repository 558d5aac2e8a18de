#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace frcnn {

// `frcnn compare --json` of these run folders, which may still be training.
nlohmann::ordered_json compare_runs(const std::vector<std::string>& folders);

}  // namespace frcnn
