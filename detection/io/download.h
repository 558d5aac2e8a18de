#pragma once

#include <string>

#include "common/files.h"

namespace frcnn {

// Fetches an HTTP or HTTPS address into `path`, whole or not at all, with a progress bar. A `token` goes to
// the address's own server, and not to one that it redirects to. InputError if the server cannot be reached
// or refuses; RunError if it fails or the transfer breaks.
void download(const std::string& url, const std::string& token, const fs::path& path);

// The first of the environment variables `names` that is set and not empty, or else an empty text.
std::string first_variable(std::initializer_list<const char*> names);

}  // namespace frcnn
