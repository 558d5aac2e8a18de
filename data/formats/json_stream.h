#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "data/formats/text_file.h"

namespace frcnn {

// Cuts a JSON object of long arrays into pieces, so that a parser needs the memory of one piece and the file
// may have any size. For each key whose value is an array it calls `take` at least once, with a JSON array
// of the next whole entries. `look_at` gets the text of each other value. Only the structure around the
// entries is checked here. InputError naming the file and line for a wrong structure, or one past the limits.
// simdjson alone needs the whole text and an index of it in memory, and stops at 4 GB.
void stream_json_arrays(const std::string& path, TextFiles& texts,
                        const std::function<void(const std::string& key, std::string_view value)>& look_at,
                        const std::function<void(const std::string& key, std::string& entries)>& take);

}  // namespace frcnn
