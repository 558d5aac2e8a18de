#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace frcnn {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);  // ASCII letters only
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
bool is_digits(std::string_view text);  // and not empty
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The first `most` of `names` and how many more there are, for a message.
std::string list_some(std::vector<std::string> names, size_t most = 12);

// Calls `visit` with each code point and its bytes. The code is negative for bytes that are not UTF-8.
void for_each_code_point(std::string_view text, const std::function<void(int32_t, std::string_view)>& visit);

// `text` with control characters, and bytes that are not UTF-8, written as \xNN, for a terminal.
std::string printable(std::string_view text);

// The whole of `text`, blanks aside, as a number, whatever the locale. "nan" and "inf" are numbers.
std::optional<double> parse_double(std::string_view text);
std::optional<int64_t> parse_integer(std::string_view text);

// The candidate that takes the fewest edits to reach from `word`; empty if there are no candidates.
std::string nearest_word(std::string_view word, const std::vector<std::string>& candidates);

// An error's message without the stack dump that LibTorch appends.
std::string_view message_of(const std::exception& error);

// An error's message without the name of `file` at its start.
std::string cause_of(const std::exception& error, const std::string& file);

// On one line. Bytes that are not UTF-8, as a file name may have, become U+FFFD.
std::string json_text(const nlohmann::ordered_json& value);
std::string json_string(std::string_view text);

}  // namespace frcnn
