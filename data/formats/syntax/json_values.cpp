#include "data/formats/syntax/json_values.h"

#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {

Scalar scalar(json::value value, std::string_view key) {
  const std::string_view token = trim(value.raw_json_token());
  if (token.starts_with('"')) return {value.get_string().value(), true};
  if (token.starts_with('[') || token.starts_with('{'))
    throw InputError("'{}' should be a single value", key);
  return {token == "null" ? std::string_view() : token};
}

double number(json::value value, std::string_view key) {
  const std::string_view text = scalar(value, key).text;
  if (text.empty()) return NAN;
  if (const auto parsed = parse_double(text)) return *parsed;
  throw InputError("'{}' has '{}', which is not a number", key, excerpt(text));
}

bool flag(json::value value, std::string_view key) {
  const std::string text = lower_case(trim(scalar(value, key).text));
  if (text.empty() || text == "0" || text == "false") return false;
  if (text == "true" || parse_double(text) == 1.0) return true;
  if (parse_double(text) == 0.0) return false;
  throw InputError("'{}' has '{}', where 0 or 1 should stand", key, excerpt(text));
}

Id identifier(json::value value, std::string_view key) {
  auto [text, quoted] = scalar(value, key);
  if (quoted || text.empty()) return {std::string(trim(text)), false};
  if (text.ends_with(".0")) text.remove_suffix(2);  // as pandas writes whole numbers
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  const bool is_plain = is_digits(digits) && (digits == "0" || digits[0] != '0');
  if (is_plain) return {std::string(text)};
  const auto parsed = parse_double(text);
  if (!parsed || !std::isfinite(*parsed))
    throw InputError("'{}' has '{}', which is no id", key, excerpt(text));
  return {fmt::format("{}", *parsed)};
}

void append_numbers(json::value value, std::string_view key, std::vector<double>& numbers) {
  if (!is_list(value)) return;
  for (json::value item : value.get_array()) {
    if (is_list(item)) {
      append_numbers(item, key, numbers);
    } else {
      numbers.push_back(number(item, key));
    }
  }
}

}  // namespace frcnn
