#pragma once

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace frcnn {

// Bytes that are not UTF-8, as a file name may have, become U+FFFD.
inline void print_json(const nlohmann::ordered_json& value) {
  fmt::print("{}\n", value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

}  // namespace frcnn
