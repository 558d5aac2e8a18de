#pragma once

#include <string>
#include <string_view>

// Names and paths in forms that compare equal across systems.

namespace frcnn {

// What stays of a path when it moves between systems: no letter case, accents, %20 or backslashes.
std::string fold(std::string_view path);

// With each accent joined to its letter, so that names which look the same are.
std::string composed(std::string_view name);

// Unicode's NFKC_Casefold, which also makes every kind of space a plain one, and then without spaces.
std::string without_spelling(std::string_view name);

// `fold` for Latin letters alone. Hold-outs depend on its results, which must never change.
std::string fold_latin(std::string_view path);

// How many names at the ends of two paths are the same once folded.
int shared_tail(std::string_view a, std::string_view b);

std::string without_percent_escapes(std::string_view text);

}  // namespace frcnn
