#include "data/formats/readers/yolo_description.h"

#include <nlohmann/json.hpp>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/fold.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/syntax/text_file.h"
#include "data/formats/syntax/yaml_documents.h"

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

// Label Studio numbers a YOLO export's rows by the ids in its notes.json, while classes.txt may be in another
// order. Where there is such a file, and it has the names of `description` or that has none, its ids hold.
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

YAML::Node load_yaml(const std::string& text, const std::string& file) {
  try {
    const std::vector<YAML::Node> documents = load_yaml_documents(text, file);
    return documents.empty() ? YAML::Node() : documents.front();
  } catch (const YAML::Exception& error) {
    const char* hint = "";
    if (text.find("\n\t") != std::string::npos) hint = "; indent with spaces, not tabs";
    if (error.msg.find("escape") != std::string::npos || error.msg.find("hex") != std::string::npos) {
      hint = "; put a path with backslashes in single quotes";
    }
    throw InputError("{}: line {}: is not valid YAML: {}{}", file, error.mark.line + 1, printable(error.msg),
                     hint);
  }
}

// A scalar, or a list of them.
std::vector<std::string> texts_of(const YAML::Node& node, const std::string& key, const std::string& file) {
  if (node.IsNull()) return {};
  if (node.IsScalar()) return {std::string(trim(node.Scalar()))};
  std::vector<std::string> texts;
  for (size_t index = 0; index < node.size(); ++index) {
    if (!node.IsSequence() || !node[index].IsScalar()) {
      throw InputError("{}: line {}: '{}' should be a text or a list of texts; put odd ones in quotes", file,
                       node.Mark().line + 1, key);
    }
    texts.emplace_back(trim(node[index].Scalar()));
  }
  return texts;
}

std::vector<std::string> names_of_map(const YAML::Node& map, const std::string& file) {
  std::vector<std::string> names(map.size());
  for (const auto& entry : map) {
    const int64_t index = parse_integer(entry.first.Scalar()).value_or(-1);
    if (index < 0 || index >= std::ssize(names) || !names[index].empty() || !entry.second.IsScalar()) {
      throw InputError("{}: line {}: 'names' should give one name to each index from 0 to {}", file,
                       entry.first.Mark().line + 1, names.size() - 1);
    }
    names[index] = entry.second.Scalar();
  }
  return names;
}

// What the two kinds of description have in common.
void set_key(YoloDescription& description, const std::string& key, const std::vector<std::string>& values) {
  if (values.empty() || values.front().empty()) return;
  if (key == "path") description.base = values.front();
  if (key == "nc" || key == "classes") description.class_count = values.front();
  if (key == "kpt_shape") description.has_keypoints = true;
  if (const std::string name = split_named(key); !name.empty()) description.places[name] = values;
}

YoloKeypoints read_keypoints(const YAML::Node& root, const std::vector<std::string>& classes,
                             const std::string& file) {
  YoloKeypoints keypoints;
  for (const char* key : {"kpt_shape", "flip_idx", "kpt_oks_sigmas", "kpt_limbs"}) {
    if (!root[key]) continue;
    const std::vector<std::string> texts = texts_of(root[key], key, file);
    try {
      keypoints.read(key, texts);
    } catch (const InputError& error) {
      throw InputError("{}: line {}: {}", file, root[key].Mark().line + 1, error.what());
    }
  }
  if (keypoints.count == 0) return {};
  if (const YAML::Node names = root["kpt_names"]; names && names.IsMap()) {
    for (const auto& entry : names) {
      const std::string& key = entry.first.Scalar();
      const auto named = std::ranges::find(classes, key);
      const int64_t index =
          parse_integer(key).value_or(named == classes.end() ? -1 : named - classes.begin());
      if (index < 0 || index >= int64_t{kMaxClasses})
        throw InputError("{}: 'kpt_names' has '{}', which is no class", file, excerpt(key));
      keypoints.names[static_cast<int>(index)] = texts_of(entry.second, "kpt_names", file);
    }
  } else if (names) {
    keypoints.names[-1] = texts_of(names, "kpt_names", file);
  }
  keypoints.validate(file);
  return keypoints;
}

void read_yaml(Draft& draft, YoloDescription& description) {
  const std::string& file = description.file;
  const std::string text = draft.texts.read(file, kMaxDescriptionBytes);
  const YAML::Node root = load_yaml(text, file);
  if (!root.IsMap()) throw InputError("{}: should hold keys such as 'train' and 'names'", file);
  std::set<std::string> seen;
  for (const auto& entry : root) {
    const std::string key = lower_case(entry.first.Scalar());
    const YAML::Node& value = entry.second;
    if (key != "names" && key != "path" && key != "nc" && key != "kpt_shape" && split_named(key).empty())
      continue;
    if (!seen.insert(key).second) {
      throw InputError("{}: line {}: '{}' is given twice; keep one", file, entry.first.Mark().line + 1, key);
    }
    if (key != "names") {
      set_key(description, key, texts_of(value, key, file));
    } else if (value.IsScalar() && (is_names_file(value.Scalar()) || extension_of(value.Scalar()) == "txt")) {
      description.names_file = value.Scalar();
    } else {
      description.names = value.IsMap() ? names_of_map(value, file) : texts_of(value, key, file);
    }
  }
  try {
    if (draft.use.keypoints != ShapeUse::kNone)
      description.keypoints = read_keypoints(root, description.names, file);
  } catch (const InputError& error) {
    if (draft.use.keypoints == ShapeUse::kNeeded) throw;
    draft.note(file, kInvalidKeypoints, "{}", cause_of(error, file));
  }
  auto& places = description.places;
  if (text.find(kNoValidationSplit) != text.npos && places.contains("train") &&
      places["val"] == places["train"])
    places.erase("val");
}

void read_darknet_data(Draft& draft, YoloDescription& description) {
  const std::string text = draft.texts.read(description.file, kMaxDescriptionBytes);
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos || line.starts_with('#') || line.starts_with(';')) continue;
    const std::string key = lower_case(trim(line.substr(0, equals)));
    const std::string value(trim(line.substr(equals + 1)));
    set_key(description, key, {value});
    if (key == "names") description.names_file = value;
  }
}

std::string choose_description(const Layout& layout) {
  std::vector<std::string> files = layout.sources;
  keep_best(files, [](const std::string& file) {
    return 2 * (extension_of(file) != "data") + (stem_of(file) == "data");
  });
  if (files.size() > 1) {
    throw InputError("{}: holds several datasets ({}); give one of them", layout.folder,
                     name_some(files, layout.folder));
  }
  return files.empty() ? std::string() : files.front();
}

std::vector<std::string> find_names_files(const Draft& draft, const Layout& layout,
                                          const YoloDescription& description) {
  if (description.names_file.empty()) {
    std::vector<std::string> files = draft.files.under(layout.folder);
    std::erase_if(files, std::not_fn(is_names_file));
    for (const std::string& folder : {draft.folder, std::string(parent_of(layout.folder))}) {
      if (!files.empty() || !(is_under(folder, draft.folder) || is_usual_folder(name_of(layout.folder))))
        continue;
      std::ranges::copy_if(list_files(folder, 0), std::back_inserter(files), is_names_file);
    }
    return files;
  }
  const std::string as_written = resolve_path(parent_of(description.file), description.names_file);
  std::vector<std::string> files =
      is_file(as_written) ? std::vector{as_written} : draft.files.files_like(as_written);
  if (files.empty())
    throw InputError("{}: its file of names, {}, is missing", description.file, description.names_file);
  return files;
}

}  // namespace

std::string with_labels_for_images(std::string path) {
  constexpr std::string_view kImages = "/images/";
  if (const size_t at = path.rfind(kImages); at != std::string::npos)
    path.replace(at, kImages.size(), "/labels/");
  return path;
}

bool is_names_file(std::string_view file) {
  const std::string name = lower_case(name_of(file));
  return name.ends_with(".names") || name.ends_with(".labels") || name == "classes.txt" ||
         name == "labels.txt" || name == "names.txt";
}

YoloDescription read_yolo_description(Draft& draft, const Layout& layout) {
  YoloDescription description;
  description.file = choose_description(layout);
  if (extension_of(description.file) == "data") {
    read_darknet_data(draft, description);
  } else if (!description.file.empty()) {
    read_yaml(draft, description);
  }
  draft.files.add_tree(draft.folder);
  if (description.names.empty()) {
    for (const std::string& file : find_names_files(draft, layout, description)) {
      std::vector<std::string> names = draft.texts.read_names(file, kMaxDescriptionBytes);
      if (!description.names.empty() && names != description.names) {
        throw InputError("{}: has other class names than {}; keep one of the two", file,
                         description.names_file);
      }
      description.names = std::move(names);
      description.names_file = file;
    }
    if (description.file.empty()) apply_label_studio_notes(draft, layout, description);
  } else {
    description.names_file = description.file;
  }
  if (!description.class_count.empty() && !description.names.empty() &&
      parse_double(description.class_count) != static_cast<double>(description.names.size())) {
    throw InputError("{}: gives the number of classes as '{}', but has {} names", description.file,
                     excerpt(description.class_count), description.names.size());
  }
  return description;
}

}  // namespace frcnn
