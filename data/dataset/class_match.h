#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

// Class names that differ only in letter case, spaces or Unicode form match, unless one list holds both.

namespace frcnn {

class NameMatcher {
 public:
  explicit NameMatcher(const std::vector<std::vector<std::string>>& lists);

  // Two names match if their keys are equal.
  std::string key(std::string_view name) const;

 private:
  std::set<std::string> told_apart_;  // the keys of which one list has several spellings
};

// For each of `names`, the index of the first of `known` that matches it, or -1. `also_apart` is a third list
// that can tell two spellings apart.
std::vector<int> match_names(const std::vector<std::string>& names, const std::vector<std::string>& known,
                             const std::vector<std::string>& also_apart = {});

// The same for the value of a config key. InputError for a name that `owner`, which has `known`, lacks.
std::vector<int> require_classes(const std::vector<std::string>& names, const std::vector<std::string>& known,
                                 const char* key, const std::string& owner);

}  // namespace frcnn
