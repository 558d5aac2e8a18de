#include "detection/config/config.h"

#include <fmt/core.h>

#include "apps/commands.h"

namespace frcnn {

int config_command(Arguments& arguments) {
  std::string name;
  std::vector<std::string> overrides;
  bool reference = false;
  arguments.optional("CONFIG", name, "A YAML file or a shipped config; without one, the defaults");
  arguments.optional("KEY=VALUE", overrides, "Overrides");
  arguments.flag("--reference", reference, "Print a Markdown table with the meaning of each key");
  arguments.parse();

  const Config config = name.empty() ? Config() : load_config(name, overrides);
  if (!reference) {
    fmt::print("{}", to_yaml(config));
    return 0;
  }
  fmt::print("| key | value | meaning |\n|---|---|---|\n");
  for (const KeyValue& entry : list_keys(config)) {
    const std::string choices = entry.choices.empty() ? "" : " One of " + entry.choices + ".";
    fmt::print("| `{}` | `{}` | {}{} |\n", entry.key, entry.value, entry.meaning, choices);
  }
  return 0;
}

}  // namespace frcnn
