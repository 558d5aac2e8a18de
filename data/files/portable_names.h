#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

// File names may hold any bytes, and class names any letters. The text formats hold fewer.

namespace frcnn {

// A relative path for a new file, as near to `path` as every format and tool can list it: Latin-1 becomes
// UTF-8, and no name in it is hidden, very long, or has control characters or blanks at its ends.
std::string portable_path(std::string_view path);

// For a file that keeps its name: what a line of text cannot hold of `path` becomes %NN, as readers undo.
std::string escaped_path(std::string_view path);

// `text` with `escape(code)` for each letter that a reader of text would change or refuse, line ends aside.
std::string with_escapes(std::string_view text, const std::function<std::string(int32_t)>& escape);

}  // namespace frcnn
