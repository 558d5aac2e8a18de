#include "data/formats/label_studio_notes.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "common/text.h"
#include "data/formats/paths.h"
#include "data/limits.h"

namespace frcnn {
namespace {

// By id. Empty if the file is some other notes.json.
std::map<int, std::string> read_categories(Draft& draft, const std::string& file) {
  const auto within_limit = [](int depth, auto /*event*/, auto& /*value*/) { return depth <= kMaxNesting; };
  const auto notes = nlohmann::json::parse(draft.texts.read(file, kMaxWholeTextBytes), within_limit, false);
  std::map<int, std::string> names;
  if (!notes.contains("categories") || !notes["categories"].is_array()) return names;
  for (const nlohmann::json& category : notes["categories"]) {
    if (!category.contains("id") || !category.contains("name") || !category["name"].is_string()) return {};
    const nlohmann::json& written = category["id"];
    const int64_t id =
        parse_integer(written.is_string() ? written.get<std::string>() : written.dump()).value_or(-1);
    if (id < 0 || id >= int64_t{kMaxClasses}) return {};
    if (!names.emplace(id, trim(category["name"].get<std::string>())).second) {
      throw InputError("{}: two categories have the id {}; give each its own", file, id);
    }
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
  if (!description.names.empty() && !std::ranges::is_permutation(noted.names, description.names)) {
    return draft.note(file, "unused_file", "has other class names than {}, whose order is used", other);
  }
  if (!description.names.empty())
    draft.note(file, "classes_aligned", "numbers the classes otherwise than {}; its ids are used", other);
  noted.names_file = file;
  description = std::move(noted);
}

}  // namespace frcnn
