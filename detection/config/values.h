#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "data/dataset/options.h"

// How each kind of config value is read from text and written as YAML.

namespace frcnn {

// A value as the file or the command line gave it.
struct RawValue {
  enum class Kind { kScalar, kList, kMap };
  Kind kind = Kind::kScalar;
  std::string scalar;
  std::vector<std::string> list;
  std::map<std::string, std::string> map;
};

// Ties a value to a field. `read` throws an InputError that continues a sentence beginning with the key.
struct Binding {
  RawValue::Kind kind = RawValue::Kind::kScalar;
  std::function<void(const RawValue&)> read;
  std::function<std::string()> write;
  std::string choices;  // for the reference page
  bool is_path = false;
  bool takes_list_too = false;  // beside a scalar
};

Binding value(bool& field);
Binding value(int& field);
Binding value(float& field);
Binding value(double& field);
Binding value(std::string& field);
Binding value(std::vector<int>& field);
Binding value(std::vector<double>& field);
Binding value(std::vector<std::string>& field);
Binding value(std::map<std::string, double>& field);
Binding value(std::map<std::string, std::string>& field);
Binding value(std::map<std::string, std::vector<int>>& field);  // The numbers are parted by spaces.

// In a file, a relative path is tried from that file's folder first.
Binding path(std::string& field);
Binding paths(DataOptions& data);  // one, or a list

// Shows the value `stand_in` as `auto`.
Binding or_auto(Binding number, int stand_in = 0);

// `auto` sets `is_auto` and leaves the list as it is; a list clears it.
Binding list_or_auto(Binding list, bool& is_auto);

// One of `names`, by its position.
Binding choice(std::vector<std::string> names, std::function<void(size_t)> set, std::function<size_t()> get);

// `names` are in the order of the enumerators.
template <typename Enum>
Binding choice(Enum& field, std::vector<std::string> names) {
  return choice(
      std::move(names), [&field](size_t index) { field = static_cast<Enum>(index); },
      [&field] { return static_cast<size_t>(field); });
}

}  // namespace frcnn
