#pragma once

#include <memory>
#include <string>
#include <vector>

namespace frcnn {

// Thrown once a command's help has been printed.
struct HelpShown {};

// One command's arguments. It keeps CLI11, which is slow to compile, inside a single file.
// A name that starts with "--" is an option; any other is a positional argument.
class Arguments {
 public:
  Arguments(const std::string& command, const std::string& summary, std::vector<std::string> words);
  ~Arguments();

  // T is std::string, int, std::optional<double>, or a vector of strings or ints. `value` holds the
  // default.
  template <typename T>
  void optional(const std::string& name, T& value, const std::string& help);
  template <typename T>
  void required(const std::string& name, T& value, const std::string& help);
  void repeated(const std::string& name, std::vector<std::string>& values,
                const std::string& help);  // one value each time
  void flag(const std::string& name, bool& value, const std::string& help);

  // Fills the declared values. InputError for a wrong call.
  void parse();
  bool given(const std::string& name) const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::vector<std::string> words_;
};

}  // namespace frcnn
