#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "common/files.h"

namespace frcnn {

struct Model;

// A file of weights that is downloaded once.
struct CacheEntry {
  fs::path target;
  std::vector<fs::path> other_copies;  // that another program may have cached; they are only read
  fs::path staging_folder;             // for the lock and the download in progress
  const char* remedy;                  // for a folder that cannot be written
  std::string digest;                  // how the file's SHA-256 must begin
};

struct CachedFile {
  fs::path path;
  std::shared_ptr<Model> model;  // if checking the file took reading it as one; else null
};

// The first copy that opens, or that has the digest if one is promised.
std::optional<CachedFile> usable_copy(const CacheEntry& entry);

// That copy. If there is none, `fetch` writes the file to the path that it is given, and that becomes
// the target if it opens. One process of the machine does so while the others wait. RunError if what has
// arrived is no whole file; InputError if it is, and holds no usable weights.
CachedFile fetch_once(const CacheEntry& entry, const std::function<void(const fs::path&)>& fetch);

}  // namespace frcnn
