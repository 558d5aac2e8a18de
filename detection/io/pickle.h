#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace frcnn {

// One value of a pickle. Values refer to each other by index, so cycles and deep nesting cost nothing.
struct PickleValue {
  enum class Kind {
    kOther,     // None, a float, a long integer: nothing that a tensor needs
    kInteger,   // `number`
    kText,      // `text`
    kSequence,  // `items`
    kDict,      // `items`: key, value, key, value
    kGlobal,    // `text` is "module.name"
    kCall,      // `callee` and `arguments`; `items` are what was later put into the result, and `state` its
                // attributes
    kStorage,   // a persistent id; `arguments` describes it
  };

  Kind kind = Kind::kOther;
  int64_t number = 0;
  std::string text;
  std::vector<int> items;
  int callee = -1;
  int arguments = -1;
  int state = -1;
};

// A pickle as inert data. Its imports and calls are written down, and none is ever looked up or made.
struct Pickle {
  std::vector<PickleValue> values;
  int root = -1;

  const PickleValue& operator[](int index) const { return values.at(index); }
};

// Parses the pickle of protocol 2 to 5 at the front of `bytes`, and removes it from them. InputError naming
// `origin` if it is malformed or has more than a million values.
Pickle parse_pickle(std::string_view& bytes, const std::string& origin);

}  // namespace frcnn
