#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

#include "data/formats/syntax/text_file.h"

namespace frcnn {

// Cuts a JSON object of long arrays into pieces, so that a parser needs the memory of one piece and the file
// may have any size. For each key whose value is an array it calls `take` at least once, with a JSON array
// of the next whole entries. `look_at` gets the text of each other value. Only the structure around the
// entries is checked here. InputError naming the file and line for a wrong structure, or one past the limits.
//
// No library call keeps the promises that a COCO file may have 32 GiB and that its polygons cost no memory. A
// whole dataset of 474 MB (tools/bench_annotations.py) loads through this in 2.3 s and 210 MB. simdjson alone
// needs 1,009 MB just to walk that file, and stops at 4 GB; nlohmann's streaming parser takes 15.7 s.
void stream_json_arrays(const std::string& path, TextFiles& texts,
                        const std::function<void(const std::string& key, std::string_view value)>& look_at,
                        const std::function<void(const std::string& key, std::string& entries)>& take);

}  // namespace frcnn
