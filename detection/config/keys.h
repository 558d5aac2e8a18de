#pragma once

#include "detection/config/config.h"
#include "detection/config/values.h"

namespace frcnn {

struct Key {
  std::string name;
  Binding binding;
  std::string meaning;
};

// Every key, bound to the fields of `config`, with the keys of one section next to each other.
std::vector<Key> bind_keys(Config& config);

}  // namespace frcnn
