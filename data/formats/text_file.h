#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset.h"

namespace frcnn {

bool is_utf16(std::string_view bytes);
bool is_utf8(std::string_view bytes);

// `bytes` as UTF-8 without a byte-order mark. What is neither UTF-8 nor UTF-16 is taken to have the encoding
// that its XML declaration gives, or else Windows-1252, which is noted in `problems`.
std::string to_utf8(std::string bytes, const std::string& path, std::vector<Problem>& problems);

// The file through `to_utf8`, with "\n" for every kind of line end, and plain spaces for no-break ones.
std::string read_text(const std::string& path, uint64_t max_bytes, std::vector<Problem>& problems);

// The start of a file, good enough to look for ASCII words in; empty if it cannot be read.
std::string peek_text(const std::string& path);

// Takes the first line off `text`, and returns it trimmed.
std::string_view take_line(std::string_view& text);

// A file's trimmed and unquoted lines, without blank ones and # comments.
std::vector<std::string> read_list(const std::string& path, std::vector<Problem>& problems);

// The start of a value, for a message.
std::string excerpt(std::string_view text);

}  // namespace frcnn
