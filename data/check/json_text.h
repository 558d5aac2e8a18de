#pragma once

#include <string>
#include <string_view>

namespace frcnn {

// `text` as a JSON string. Bytes that are not UTF-8, which file names may have, become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace frcnn
