#pragma once

#include <functional>
#include <optional>
#include <string>

#include "common/files.h"

namespace frcnn {

// Fetches an HTTP or HTTPS address into `path`, whole or not at all, with a progress bar. It tries again
// where the server is busy or the transfer breaks, and goes on from the bytes that it has. The file has to
// have the SHA-256 that a Hugging Face hub gives for it. A `token` goes to the address's own server, and not
// to one that it redirects to. InputError if the server cannot be reached or refuses; RunError if it keeps
// failing. Returns the SHA-256 of what it has written.
std::string download(const std::string& url, const std::string& token, const fs::path& path);

// Has `fetch` write a file for `target` to a path in `workplace`, and moves it into place, unless `find`
// gives a copy. One process of the machine does so while the others wait. `remedy` is for a folder that
// cannot be written.
fs::path fetch_once(const fs::path& target, const fs::path& workplace, const char* remedy,
                    const std::function<std::optional<fs::path>()>& find,
                    const std::function<void(const fs::path&)>& fetch);

fs::path cache_folder();  // frcnn's own, under XDG_CACHE_HOME

std::string escape_for_url(const std::string& text);

// The first of the environment variables `names` that is set and not empty, or else an empty text.
std::string first_variable(std::initializer_list<const char*> names);

}  // namespace frcnn
