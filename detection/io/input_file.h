#pragma once

#include <cstdint>
#include <string>

#include "common/files.h"

namespace frcnn {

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

 private:
  void require_range(uint64_t offset, uint64_t count) const;

  std::string name_;
  int descriptor_ = -1;
  uint64_t size_ = 0;
};

}  // namespace frcnn
