#include "data/formats/label_studio_notes.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

// By id. Empty if the file is some other notes.json, or is broken, which is noted.
std::map<int, std::string> read_categories(Draft& draft, const std::string& file) {
  const std::string text = draft.texts.read(file, kMaxWholeTextBytes);
  const auto within_limit = [](int depth, auto /*event*/, auto& /*value*/) { return depth <= kMaxNesting; };
  std::map<int, std::string> names;
  if (text.find("\"categories\"") == std::string::npos) return names;
  try {
    const auto notes = nlohmann::json::parse(text, within_limit);
    for (const nlohmann::json& category : notes.at("categories")) {
      const nlohmann::json& written = category.at("id");
      const double id =
          written.is_string() ? parse_double(written.get<std::string>()).value_or(-1) : written.get<double>();
      const bool is_index = id >= 0 && id < kMaxClasses && id == std::floor(id);
      if (is_index && names.emplace(id, trim(category.at("name").get<std::string>())).second) continue;
      draft.note(file, "unused_file", "its id {} is repeated, or is no class index", excerpt(written.dump()));
      return {};
    }
  } catch (const nlohmann::json::exception& error) {
    draft.note(file, "unused_file", "cannot be read, so its class ids are not used: {}",
               printable(error.what()));
    return {};
  }
  return names;
}

}  // namespace

void apply_label_studio_notes(Draft& draft, const Layout& layout, YoloDescription& description) {
  const std::string file = resolve_path(
      description.names_file.empty() ? layout.folder : parent_of(description.names_file), "notes.json");
  if (!is_file(file) || (description.names.empty() && !draft.options.classes.empty())) return;
  YoloDescription noted = description;
  noted.names.clear();
  for (const auto& [id, name] : read_categories(draft, file)) {
    noted.indices.push_back(id);
    noted.names.push_back(name);
  }
  if (noted.names.empty() ||
      (noted.names == description.names && noted.indices.back() + 1 == std::ssize(noted.names)))
    return;
  const std::string_view other = name_of(description.names_file);
  if (!description.names.empty() &&
      !std::ranges::is_permutation(noted.names, description.names, {}, composed, composed)) {
    return draft.note(file, "unused_file", "has other class names than {}, whose order is used", other);
  }
  if (!description.names.empty())
    draft.note(file, "classes_aligned", "numbers the classes otherwise than {}; its ids are used", other);
  noted.names_file = file;
  description = std::move(noted);
}

}  // namespace frcnn
