#pragma once

#include <string_view>

namespace frcnn {

// Whether a text begins with DOTA's header, or with a row of eight numbers and a name.
bool starts_as_dota(std::string_view text);

}  // namespace frcnn
