#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace frcnn {

namespace fs = std::filesystem;

// A regular file that is read in pieces. It stays the same file even if a running trainer replaces its path.
// Every failure is an InputError that names it.
class InputFile {
 public:
  explicit InputFile(const fs::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }

  void read_into(uint64_t offset, uint64_t count, void* out) const;
  std::string read(uint64_t offset, uint64_t count) const;
  std::string head(uint64_t count) const {
    return read(0, count < size_ ? count : size_);
  }  // or all, if less
  void require_range(uint64_t offset, uint64_t count) const;

 private:
  std::string name_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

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

  const fs::path& partial() const { return partial_; }  // for a library that writes by name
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

// Held until it is destroyed or the process dies. InputError, ending in `remedy`, if it cannot be created.
class FileLock {
 public:
  FileLock(const fs::path& path, std::string_view remedy);

  enum class Outcome { kHeld, kBusy, kNotSupported };
  Outcome take(bool waits);

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace frcnn
