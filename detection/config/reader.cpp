#include "detection/config/reader.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cstdlib>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/syntax/yaml_documents.h"
#include "detection/config/foreign_settings.h"

namespace frcnn {
namespace {

using Kind = RawValue::Kind;

std::string text_of(const YAML::Node& scalar) {
  if (scalar.Tag() != "tag:yaml.org,2002:binary") return scalar.Scalar();
  const std::vector<unsigned char> bytes = YAML::DecodeBase64(scalar.Scalar());
  return {bytes.begin(), bytes.end()};
}

std::string plain_item(const YAML::Node& node, const std::string& key) {
  if (!node.IsScalar()) throw InputError("{} has an entry that is empty, or itself a list or a map", key);
  return text_of(node);
}

// A list may also be one value, or several between commas.
RawValue raw_from_text(std::string_view text, const Key& key) {
  if (key.binding.kind == Kind::kMap)
    throw InputError("{} needs names with values, such as {{cat: {}}}", key.name,
                     key.name.starts_with("loss.") ? "2" : "animal");
  RawValue raw{.kind = key.binding.kind, .scalar = std::string(text)};
  if (raw.kind == Kind::kList && !text.empty()) {
    for (const std::string& item : split(text, ',')) raw.list.emplace_back(trim(item));
  }
  return raw;
}

RawValue raw_from_node(const YAML::Node& node, const Key& key) {
  if (node.IsNull()) throw InputError("{} has no value; give one or remove the line", key.name);
  if (node.IsScalar()) return raw_from_text(text_of(node), key);
  RawValue raw{.kind = node.IsSequence() ? Kind::kList : Kind::kMap};
  if (raw.kind != key.binding.kind && !(raw.kind == Kind::kList && key.binding.takes_list_too)) {
    throw InputError("{} cannot be a {}; it is written like {}", key.name, node.IsSequence() ? "list" : "map",
                     key.binding.write());
  }
  for (const auto& item : node) {
    if (raw.kind == Kind::kList) {
      raw.list.push_back(plain_item(item, key.name));
    } else if (!raw.map.emplace(plain_item(item.first, key.name), plain_item(item.second, key.name)).second) {
      throw InputError("{} lists '{}' twice", key.name, item.first.Scalar());
    }
  }
  return raw;
}

std::string resolve_path(const std::string& text, const fs::path& folder) {
  const char* home = std::getenv("HOME");
  if (text.starts_with("~/") && home != nullptr) return home + text.substr(1);
  std::error_code ignored;
  const bool beside =
      !folder.empty() && !text.empty() && text != "none" && fs::exists(folder / text, ignored);
  return beside ? (folder / text).string() : text;
}

// Brings a saved config up to date. One that records a hold-out but no rule for it divided its data by name.
void migrate(Config& config) {
  DataOptions& data = config.data;
  if (data.holdout_by == HoldoutBy::kAuto && !data.holdout_of.empty()) data.holdout_by = HoldoutBy::kName;
}

}  // namespace

YAML::Node parse_yaml_map(const std::string& text, const std::string& origin) {
  std::vector<YAML::Node> documents;
  try {
    documents = load_yaml_documents(text, origin);
  } catch (const YAML::Exception& error) {
    const bool has_tab = text.find("\n\t") != std::string::npos;
    throw InputError("{}:{}: not valid YAML: {}{}", origin, error.mark.line + 1, error.msg,
                     has_tab ? "; indent with spaces, not tabs" : "");
  }
  if (documents.empty()) return {};
  if (documents.size() > 1)
    throw InputError("{}: holds several YAML documents; remove the '---' between them", origin);
  if (!documents[0].IsMap())
    throw InputError("{}: is not a config, which has lines such as 'base: small'", origin);
  return documents[0];
}

ConfigReader::ConfigReader(Config& config, fs::path folder)
    : config_(config), folder_(std::move(folder)), keys_(bind_keys(config)) {}

void ConfigReader::read_document(const YAML::Node& root, const std::string& origin) {
  try {
    for (const auto& entry : root) {
      line_ = entry.first.Mark().line + 1;
      const std::string name = plain_item(entry.first, "the config");
      if (name != "base") {
        read_node(name, entry.second);
      } else if (!assigned_.insert(name).second) {
        throw InputError("base is given twice");
      }
    }
  } catch (const InputError& error) {
    throw InputError("{}:{}: {}", origin, line_, error.what());
  }
  if (assigned_.contains("data.holdout_of")) migrate(config_);
}

void ConfigReader::read_override(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) throw InputError("'{}' is not of the form KEY=VALUE", assignment);
  const std::string name(trim(assignment.substr(0, equals)));
  const std::string text = assignment.substr(equals + 1);
  const Key* key = find(name);
  if (key == nullptr) {
    const std::string ours = our_spelling(name, text);
    if (!ours.empty()) throw InputError("unknown key '{}'; write {}", name, ours);
    refuse_unknown(name);
  }
  assigned_.erase(name);  // On a command line the last one wins.
  std::error_code ignored;
  const bool may_be_list = key->binding.takes_list_too && text.starts_with('[') && !fs::exists(text, ignored);
  if ((key->binding.kind == Kind::kScalar && !may_be_list) ||
      !(text.starts_with('[') || text.starts_with('{'))) {
    assign(*key, raw_from_text(text, *key));
    return;
  }
  try {
    const std::vector<YAML::Node> values = load_yaml_documents(text, name);
    if (values.size() != 1) throw InputError("{}: has text after its closing bracket", assignment);
    assign(*key, raw_from_node(values.front(), *key));
  } catch (const YAML::Exception& error) {
    throw InputError("{}: not valid YAML: {}", assignment, error.msg);
  }
}

// Only known sections are entered, which bounds the work whatever the file's aliases and nesting.
void ConfigReader::read_node(const std::string& name, const YAML::Node& node) {
  if (const Key* key = find(name)) {
    assign(*key, raw_from_node(node, *key));
    return;
  }
  if (!is_section(name) || !(node.IsMap() || node.IsNull())) refuse_unknown(name);
  for (const auto& entry : node) {
    line_ = entry.first.Mark().line + 1;
    read_node(name + "." + plain_item(entry.first, name), entry.second);
  }
}

void ConfigReader::assign(const Key& key, RawValue raw) {
  if (!assigned_.insert(key.name).second) throw InputError("{} is given twice", key.name);
  if (key.binding.is_path) {
    // Beside a config, those are the names of datasets.
    const bool is_word = key.name == "model.weights" &&
                         (raw.scalar == "imagenet" || raw.scalar == "coco" || raw.scalar == "coco-masks");
    if (!is_word) raw.scalar = resolve_path(raw.scalar, folder_);
    for (std::string& item : raw.list) item = resolve_path(item, folder_);
  }
  try {
    key.binding.read(raw);
  } catch (const InputError& error) {
    throw InputError("{} {}", key.name, error.what());
  }
  const bool is_epochs = key.name == "train.epochs";
  if (is_epochs && !assigned_.contains("train.minutes")) config_.train.minutes = 0;
  const bool is_minutes = key.name == "train.minutes" && config_.train.minutes > 0;
  if ((is_epochs || is_minutes) && !assigned_.contains("train.steps")) config_.train.steps = 0;
}

const Key* ConfigReader::find(const std::string& name) const {
  const auto found = std::ranges::find(keys_, name, &Key::name);
  return found == keys_.end() ? nullptr : &*found;
}

bool ConfigReader::is_section(const std::string& name) const {
  return std::ranges::any_of(keys_, [&](const Key& key) { return key.name.starts_with(name + "."); });
}

void ConfigReader::refuse_unknown(const std::string& name) const {
  const auto last_part = [](const std::string& text) { return text.substr(text.rfind('.') + 1); };
  std::vector<std::string> known = {"base"};
  std::vector<std::string> same_ending;
  for (const Key& key : keys_) {
    if (key.name.starts_with(name + ".")) {
      throw InputError("{} is a section, and takes keys such as {}, not a value", name, key.name);
    }
    known.push_back(key.name);
    known.push_back(key.name.substr(0, key.name.rfind('.')));
    if (last_part(key.name) == last_part(name)) same_ending.push_back(key.name);
  }
  if (name == "base") throw InputError("base can only be set in a config file");
  throw InputError("unknown key '{}'; did you mean '{}'?", name,
                   nearest_word(name, same_ending.empty() ? known : same_ending));
}

}  // namespace frcnn
