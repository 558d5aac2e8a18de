#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace frcnn {

namespace fs = std::filesystem;

// The bytes of a regular file. InputError if it is missing, unreadable or larger than `max_bytes`.
std::string read_file(const fs::path& path, uint64_t max_bytes);

// Writes a file beside `path` and moves it into place on `commit`, so that `path` is always whole: the old
// contents or the new. Without `commit` nothing is left. Missing folders are made.
// A path that cannot be created is an InputError; a failed write is a RunError.
class AtomicFile {
 public:
  explicit AtomicFile(fs::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  fs::path path_;
  fs::path partial_;
  int descriptor_ = -1;
};

void write_file(const fs::path& path, std::string_view bytes);  // through AtomicFile

// Whether `path` is named like the temporary file of an AtomicFile, which a killed process leaves behind.
bool is_partial_file(const fs::path& path);

}  // namespace frcnn
