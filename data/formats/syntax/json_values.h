#pragma once

#include <simdjson.h>

#include <string_view>
#include <vector>

#include "data/dataset/dataset.h"

// The values in the entries of a JSON file. `key` names the value in an InputError.

namespace frcnn {

namespace json = simdjson::ondemand;

// A string's contents, or any other scalar as written: that keeps long ids whole, and lets Python's NaN in.
struct Scalar {
  std::string_view text;  // empty for null
  bool quoted = false;
};

Scalar scalar(json::value value, std::string_view key);
double number(json::value value, std::string_view key);  // NaN for null
bool flag(json::value value, std::string_view key);
Id identifier(json::value value, std::string_view key);

// Appends the numbers of a list, or of a list of lists. Anything else holds none.
void append_numbers(json::value value, std::string_view key, std::vector<double>& numbers);

inline bool is_list(json::value& value) { return value.raw_json_token().starts_with('['); }
inline bool is_object(json::value& value) { return value.raw_json_token().starts_with('{'); }

}  // namespace frcnn
