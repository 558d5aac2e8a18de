#include "detection/config/recipe.h"

#include <yaml-cpp/yaml.h>

#include <algorithm>

#include "common/encoding.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/config/reader.h"

namespace frcnn {
namespace {

const std::map<std::string, std::string>& shipped_configs() {
  static const std::map<std::string, std::string> configs = {
#include "shipped_configs.inc"
  };
  return configs;
}

// Lone carriage returns end lines, and no-break spaces, as web pages give them, are spaces. Text in double
// quotes stays as it is, since that is how paths and class names are saved.
std::string with_plain_layout(std::string_view text) {
  std::string plain;
  bool is_quoted = false;
  while (!text.empty()) {
    const bool is_no_break_space = !is_quoted && text.starts_with("\u00a0");
    const bool is_escape = is_quoted && text.front() == '\\';
    const bool is_pair = is_no_break_space || is_escape || text.starts_with("\r\n");
    const std::string_view piece = text.substr(0, is_pair ? 2 : 1);
    const bool ends_line = piece.front() == '\r' || piece.front() == '\n';
    plain += ends_line ? "\n" : is_no_break_space ? " " : piece;
    is_quoted = !ends_line && is_quoted != (piece == "\"");
    text.remove_prefix(piece.size());
  }
  return plain;
}

// What users of other trainers put in a config's place.
void refuse_other_kinds(const fs::path& file) {
  const std::string extension = lower_case(file.extension().string());
  const bool is_run = fs::exists(file / "last.safetensors");
  const fs::path run = is_run ? file : (file.has_parent_path() ? file.parent_path() : ".");
  if (is_run || extension == ".safetensors" || extension == ".pth" || extension == ".pt" ||
      extension == ".pkl") {
    throw InputError(
        "{}: is {}, where a config is needed. To fine-tune: `frcnn train {} model.weights={} --data DATA`{}",
        file.string(), is_run ? "a run" : "a model",
        fs::exists(run / "config.yaml") ? (run / "config.yaml").string() : "CONFIG",
        (is_run ? file / "best.safetensors" : file).string(),
        fs::exists(run / "last.safetensors")
            ? fmt::format("\nTo continue its run: `frcnn train --resume --out {}`", run.string())
            : "");
  }
}

// `user` is the config whose `base:` gave the name, or null.
ConfigSource find_source(const std::string& name, const ConfigSource* user) {
  const bool user_is_shipped = user != nullptr && user->folder.empty();
  const fs::path file = user == nullptr ? fs::path(name) : user->folder / name;
  std::error_code ignored;
  const auto shipped = shipped_configs().find(name);
  if (shipped != shipped_configs().end() && (user_is_shipped || !fs::is_regular_file(file, ignored))) {
    return {name, shipped->second, {}};
  }
  if (!fs::exists(file, ignored)) {
    throw InputError("{}'{}' is neither a file nor a shipped config ({})",
                     user == nullptr ? "" : user->origin + ": base ", name,
                     join(shipped_config_names(), ", "));
  }
  refuse_other_kinds(file);
  return {file.lexically_normal().string(), read_config_text(file), fs::absolute(file).parent_path()};
}

}  // namespace

std::string read_config_text(const fs::path& file) {
  const Text text = decode_text(read_file(file, kMaxConfigBytes), file);
  if (text.is_guess) log_warning("{}: is not UTF-8; read as Windows-1252", file.string());
  return with_plain_layout(text.utf8);
}

ConfigLayers::ConfigLayers(const std::string& name_or_path, std::vector<std::string> overrides)
    : overrides_(std::move(overrides)) {
  if (!name_or_path.empty()) read_chain(find_source(name_or_path, nullptr), {});
}

void ConfigLayers::read_chain(const ConfigSource& source, std::vector<std::string> chain) {
  const bool is_circle = std::ranges::find(chain, source.origin) != chain.end();
  chain.push_back(source.origin);
  if (is_circle) throw InputError("base: leads in a circle: {}", join(chain, " -> "));
  if (chain.size() > kMaxBaseChain) {
    throw InputError("{}: base: leads through more than {} configs", chain.front(), kMaxBaseChain);
  }
  const YAML::Node root = parse_yaml_map(source.text, source.origin);
  if (root.IsNull())
    throw InputError("{}: is empty; a config can be as short as 'base: small'", source.origin);
  if (const YAML::Node base = root["base"]) {
    if (!base.IsScalar()) throw InputError("{}: base needs one file or config name", source.origin);
    read_chain(find_source(base.Scalar(), &source), chain);
  }
  if (!source.folder.empty()) return files_.push_back(source);
  ConfigReader(shipped_.config).read_document(root, source.origin);
  shipped_.shipped_name = source.origin;
}

Recipe ConfigLayers::on_top_of(Config base) const {
  Recipe recipe{.config = std::move(base), .shipped_name = shipped_name()};
  for (const ConfigSource& file : files_) {
    ConfigReader reader(recipe.config, file.folder);
    reader.read_document(parse_yaml_map(file.text, file.origin), file.origin);
    recipe.given.insert(reader.assigned().begin(), reader.assigned().end());
  }
  ConfigReader reader(recipe.config);
  for (const std::string& assignment : overrides_) reader.read_override(assignment);
  recipe.given.insert(reader.assigned().begin(), reader.assigned().end());
  recipe.config.validate();
  return recipe;
}

std::vector<std::string> shipped_config_names() {
  std::vector<std::string> names;
  for (const auto& [name, text] : shipped_configs()) names.push_back(name);
  return names;
}

}  // namespace frcnn
