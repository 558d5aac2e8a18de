#include "detection/config/values.h"

#include <fmt/ranges.h>
#include <yaml-cpp/binary.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <sstream>

#include "common/encoding.h"
#include "common/error.h"
#include "common/text.h"
#include "common/url.h"

namespace frcnn {
namespace {

using Kind = RawValue::Kind;

double to_number(const std::string& text) {
  const std::optional<double> number = parse_double(text);
  if (!number || !std::isfinite(*number))
    throw InputError("needs a number such as 12 or 0.5, not '{}'", text);
  return *number;
}

int to_integer(const std::string& text) {
  const std::optional<double> number = parse_double(text);
  constexpr int kLargest = std::numeric_limits<int>::max();
  if (!number || *number != std::floor(*number)) throw InputError("needs a whole number, not '{}'", text);
  if (std::abs(*number) > kLargest) throw InputError("is {}, beyond the limit of {}", text, kLargest);
  return static_cast<int>(*number);
}

std::string from_integer(int number) { return std::to_string(number); }

std::string from_number(double number) { return fmt::format("{}", number); }

std::string quoted(const std::string& text) {
  // YAML's strings are Unicode, and a path need not be.
  if (!is_utf8(text)) {
    return "!!binary " + YAML::EncodeBase64(reinterpret_cast<const unsigned char*>(text.data()), text.size());
  }
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return '"' + printable(escaped) + '"';
}

template <typename Items, typename Write>
std::string write_each(const Items& items, const Write& write) {
  std::vector<std::string> parts;
  parts.reserve(items.size());
  for (const auto& item : items) parts.push_back(write(item));
  return join(parts, ", ");
}

template <typename Map, typename Write>
std::string write_map(const Map& map, const Write& write) {
  return "{" +
         write_each(map, [&](const auto& item) { return quoted(item.first) + ": " + write(item.second); }) +
         "}";
}

}  // namespace

Binding value(bool& field) {
  const auto read = [&field](const RawValue& raw) {
    const std::string word = lower_case(trim(raw.scalar));
    field = word == "true" || word == "yes" || word == "on" || word == "1";
    if (!field && word != "false" && word != "no" && word != "off" && word != "0") {
      throw InputError("needs true or false, not '{}'", raw.scalar);
    }
  };
  return {.read = read, .write = [&field] { return field ? "true" : "false"; }};
}

Binding value(int& field) {
  return {.read = [&field](const RawValue& raw) { field = to_integer(raw.scalar); },
          .write = [&field] { return from_integer(field); }};
}

Binding value(float& field) {
  return {.read = [&field](const RawValue& raw) { field = static_cast<float>(to_number(raw.scalar)); },
          .write = [&field] { return fmt::format("{}", field); }};
}

Binding value(double& field) {
  return {.read = [&field](const RawValue& raw) { field = to_number(raw.scalar); },
          .write = [&field] { return from_number(field); }};
}

Binding value(std::string& field) {
  return {.read = [&field](const RawValue& raw) { field = raw.scalar; },
          .write = [&field] { return quoted(field); }};
}

Binding value(std::vector<int>& field) {
  const auto read = [&field](const RawValue& raw) {
    field.clear();
    for (const std::string& item : raw.list) field.push_back(to_integer(item));
  };
  return {Kind::kList, read, [&field] { return "[" + write_each(field, from_integer) + "]"; }};
}

Binding value(std::vector<double>& field) {
  const auto read = [&field](const RawValue& raw) {
    field.clear();
    for (const std::string& item : raw.list) field.push_back(to_number(item));
  };
  return {Kind::kList, read, [&field] { return "[" + write_each(field, from_number) + "]"; }};
}

Binding value(std::vector<std::string>& field) {
  return {Kind::kList, [&field](const RawValue& raw) { field = raw.list; },
          [&field] { return "[" + write_each(field, quoted) + "]"; }};
}

Binding value(std::map<std::string, double>& field) {
  const auto read = [&field](const RawValue& raw) {
    field.clear();
    for (const auto& [name, text] : raw.map) field[name] = to_number(text);
  };
  return {Kind::kMap, read, [&field] { return write_map(field, from_number); }};
}

Binding value(std::map<std::string, std::string>& field) {
  return {Kind::kMap, [&field](const RawValue& raw) { field = raw.map; },
          [&field] { return write_map(field, quoted); }};
}

Binding value(std::map<std::string, std::vector<int>>& field) {
  const auto read = [&field](const RawValue& raw) {
    field.clear();
    for (const auto& [name, text] : raw.map) {
      std::vector<int>& numbers = field[name];
      std::istringstream words(text);
      for (std::string word; words >> word;) numbers.push_back(to_integer(word));
    }
  };
  const auto write = [](const std::vector<int>& numbers) {
    return fmt::format("\"{}\"", fmt::join(numbers, " "));
  };
  return {Kind::kMap, read, [&field, write] { return write_map(field, write); }};
}

Binding path(std::string& field) {
  Binding binding = value(field);
  binding.write = [&field] { return quoted(without_credentials(field)); };
  binding.is_path = true;
  return binding;
}

Binding paths(DataOptions& data) {
  const auto read = [&data](const RawValue& raw) {
    data.set_paths(raw.list.empty() ? std::vector{raw.scalar} : raw.list);
  };
  const auto write = [&data] {
    const auto shown = [](const std::string& path) { return quoted(without_credentials(path)); };
    return data.more_paths.empty() ? shown(data.path) : "[" + write_each(data.paths(), shown) + "]";
  };
  return {.read = read, .write = write, .is_path = true, .takes_list_too = true};
}

Binding or_auto(Binding number, int stand_in) {
  const std::string text = std::to_string(stand_in);
  number.read = [text, read = number.read](const RawValue& raw) {
    if (text != "0" && parse_double(raw.scalar) == parse_double(text)) throw InputError("cannot be {}", text);
    read(lower_case(trim(raw.scalar)) == "auto" ? RawValue{.scalar = text} : raw);
  };
  number.write = [text, write = number.write] { return write() == text ? "auto" : write(); };
  return number;
}

Binding list_or_auto(Binding list, bool& is_auto) {
  list.read = [&is_auto, read = list.read](const RawValue& raw) {
    is_auto = raw.list.size() == 1 && lower_case(raw.list.front()) == "auto";
    if (!is_auto) read(raw);
  };
  list.write = [&is_auto, write = list.write] { return is_auto ? "auto" : write(); };
  return list;
}

Binding choice(std::vector<std::string> names, std::function<void(size_t)> set, std::function<size_t()> get) {
  std::string choices = join(names, ", ");
  auto read = [names, choices, set = std::move(set)](const RawValue& raw) {
    const auto found = std::ranges::find(names, lower_case(trim(raw.scalar)));
    if (found == names.end()) throw InputError("is '{}', but must be one of {}", raw.scalar, choices);
    set(found - names.begin());
  };
  return {.read = std::move(read),
          .write = [names = std::move(names), get = std::move(get)] { return names.at(get()); },
          .choices = std::move(choices)};
}

}  // namespace frcnn
