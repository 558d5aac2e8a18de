#include "data/dataset/class_match.h"

#include <map>

#include "common/error.h"
#include "common/text.h"
#include "data/files/fold.h"

namespace frcnn {

NameMatcher::NameMatcher(const std::vector<std::vector<std::string>>& lists) {
  for (const std::vector<std::string>& list : lists) {
    std::map<std::string, std::string_view> spellings;
    for (const std::string& name : list) {
      const auto first = spellings.emplace(without_spelling(name), name).first;
      if (first->second != name) told_apart_.insert(first->first);
    }
  }
}

std::string NameMatcher::key(std::string_view name) const {
  std::string folded = without_spelling(name);
  // No folded name has a space.
  return told_apart_.contains(folded) ? " " + std::string(name) : folded;
}

std::vector<int> match_names(const std::vector<std::string>& names, const std::vector<std::string>& known,
                             const std::vector<std::string>& also_apart) {
  const NameMatcher matcher({names, known, also_apart});
  std::map<std::string, int> by_key;
  for (int index = 0; index < std::ssize(known); ++index) by_key.emplace(matcher.key(known[index]), index);
  std::vector<int> indices;
  for (const std::string& name : names) {
    const auto found = by_key.find(matcher.key(name));
    indices.push_back(found == by_key.end() ? -1 : found->second);
  }
  return indices;
}

std::vector<int> require_classes(const std::vector<std::string>& names, const std::vector<std::string>& known,
                                 const char* key, const std::string& owner) {
  std::vector<int> indices = match_names(names, known);
  for (size_t index = 0; index < names.size(); ++index) {
    if (indices[index] >= 0) continue;
    throw InputError("{}: {} has no class '{}'; did you mean '{}'?", key, owner, printable(names[index]),
                     printable(nearest_word(names[index], known)));
  }
  return indices;
}

}  // namespace frcnn
