#include "apps/arguments.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include <algorithm>
#include <optional>

#include "common/error.h"
#include "common/text.h"
#include "detection/config/foreign_settings.h"

namespace frcnn {
namespace {

// Newer releases of CLI11 refuse the '=' of KEY=VALUE in a name. This stands in for it, except in the help.
constexpr char kEquals = '.';

std::string replaced(std::string name, char from, char to) {
  std::ranges::replace(name, from, to);
  return name;
}

struct HelpFormatter : CLI::Formatter {
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    return replaced(CLI::Formatter::make_option_name(option, is_positional), kEquals, '=');
  }
};

// Edits between two words, of which two neighbouring letters that changed places are one.
size_t typing_errors(std::string_view typed, std::string_view meant, size_t most) {
  const auto [from, to] = std::ranges::mismatch(typed, meant);
  typed.remove_prefix(from - typed.begin());
  meant.remove_prefix(to - meant.begin());
  if (most == 0 || typed.empty() || meant.empty()) return std::max(typed.size(), meant.size());
  const auto after = [&](size_t ours, size_t theirs) {
    return 1 + typing_errors(typed.substr(ours), meant.substr(theirs), most - 1);
  };
  const bool is_swap = typed.size() > 1 && meant.size() > 1 && typed[0] == meant[1] && typed[1] == meant[0];
  return std::min({after(1, 0), after(0, 1), is_swap ? after(2, 2) : after(1, 1)});
}

// The option that `name` is a slip of the keys for, or else one that begins like it or has one of its words.
std::string related_option(const std::string& name, const std::vector<std::string>& known) {
  const auto bare = [](const std::string& option) {
    return replaced(lower_case(option.substr(std::min(option.find_first_not_of('-'), option.size()))), '_',
                    '-');
  };
  const std::string typed = bare(name);
  const size_t most = typed.size() < 3 ? 0 : (typed.size() < 8 ? 1 : 2);
  const auto errors = [&](const std::string& option) { return typing_errors(typed, bare(option), most); };
  const auto nearest = std::ranges::min_element(known, {}, errors);
  if (nearest != known.end() && errors(*nearest) <= most) return *nearest;
  const auto related = std::ranges::find_if(known, [&](const std::string& option) {
    const std::string meant = bare(option);
    const auto is_word_of = [](const std::string& word, const std::string& words) {
      return word.size() >= 3 && std::ranges::count(split(words, '-'), word) > 0;
    };
    return (typed.size() >= 3 && meant.starts_with(typed)) || typed.starts_with(meant) ||
           is_word_of(typed, meant) || is_word_of(meant, typed);
  });
  return related == known.end() ? "" : *related;
}

[[noreturn]] void refuse_with_a_hint(const std::string& name, const std::vector<std::string>& known,
                                     const std::string& command) {
  const std::string meant = related_option(name, known);
  if (meant.empty()) throw InputError("there is no option {}; see `{} --help`", name, command);
  throw InputError("there is no option {}; did you mean {}? See `{} --help`", name, meant, command);
}

// Names the right call for an option of another trainer, or a misspelt one.
void refuse_unknown_options(const CLI::App& parser, const std::vector<std::string>& words) {
  std::vector<std::string> known;
  bool takes_keys = false;
  for (const CLI::Option* option : parser.get_options()) {
    if (option->get_name().starts_with("--")) known.push_back(option->get_name());
    takes_keys = takes_keys || option->get_description().find("KEY=VALUE") != std::string::npos ||
                 option->get_name() == replaced("KEY=VALUE", '=', kEquals);
  }
  for (size_t index = 0; index < words.size() && words[index] != "--"; ++index) {
    const std::vector<std::string> parts = split(words[index], '=');
    const std::string& name = parts.front();
    const bool lacks_a_dash = name.starts_with('-') && std::ranges::count(known, "-" + name) > 0;
    if (lacks_a_dash) refuse_with_a_hint(name, known, parser.get_name());
    if (!name.starts_with("--") || std::ranges::count(known, name) > 0) continue;
    const bool has_next = index + 1 < words.size() && !words[index + 1].starts_with("--");
    const std::string value =
        parts.size() > 1 ? words[index].substr(name.size() + 1) : (has_next ? words[index + 1] : "VALUE");
    std::string ours = our_spelling(name.substr(2), value);
    if (ours.starts_with("test.min_score") && std::ranges::count(known, "--min-score") > 0)
      ours = "--min-score " + value;
    const bool applies = ours.starts_with("--") ? std::ranges::count(known, split(ours, ' ').front()) > 0
                                                : takes_keys && !ours.empty();
    if (applies) throw InputError("there is no option {}; write {}", name, ours);
    refuse_with_a_hint(name, known, parser.get_name());
  }
}

}  // namespace

struct Arguments::Parser : CLI::App {
  using CLI::App::App;
};

Arguments::Arguments(const std::string& command, const std::string& summary, std::vector<std::string> words)
    : parser_(std::make_unique<Parser>(summary, "frcnn " + command)), words_(std::move(words)) {
  parser_->formatter(std::make_shared<HelpFormatter>());
}

Arguments::~Arguments() = default;

template <typename T>
void Arguments::optional(const std::string& name, T& value, const std::string& help) {
  parser_->add_option(replaced(name, '=', kEquals), value, help);
}

template <typename T>
void Arguments::required(const std::string& name, T& value, const std::string& help) {
  parser_->add_option(name, value, help)->required();
}

template void Arguments::optional(const std::string&, std::string&, const std::string&);
template void Arguments::optional(const std::string&, int&, const std::string&);
template void Arguments::optional(const std::string&, std::optional<double>&, const std::string&);
template void Arguments::optional(const std::string&, std::vector<std::string>&, const std::string&);
template void Arguments::optional(const std::string&, std::vector<int>&, const std::string&);
template void Arguments::required(const std::string&, std::string&, const std::string&);
template void Arguments::required(const std::string&, std::vector<std::string>&, const std::string&);

void Arguments::repeated(const std::string& name, std::vector<std::string>& values, const std::string& help) {
  parser_->add_option(name, values, help)->allow_extra_args(false);
}

void Arguments::flag(const std::string& name, bool& value, const std::string& help) {
  parser_->add_flag(name, value, help);
}

void Arguments::parse() {
  std::vector<std::string> backwards(words_.rbegin(), words_.rend());  // CLI11 takes them from the back.
  try {
    parser_->parse(backwards);
  } catch (const CLI::CallForHelp&) {
    fmt::print("{}", parser_->help());
    throw HelpShown{};
  } catch (const CLI::ParseError& error) {
    refuse_unknown_options(*parser_, words_);
    throw InputError("{}; see `{} --help`", error.what(), parser_->get_name());
  }
}

bool Arguments::given(const std::string& name) const { return parser_->count(name) > 0; }

}  // namespace frcnn
