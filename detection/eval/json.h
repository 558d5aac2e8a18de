#pragma once

#include <string>

namespace frcnn {

// `text` in quotes, escaped. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(const std::string& text);

}  // namespace frcnn
