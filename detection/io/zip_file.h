#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

struct zip;

namespace frcnn {

// Every failure is an InputError that names the file.
class ZipReader {
 public:
  explicit ZipReader(const fs::path& path);

  std::string first_name() const;
  std::optional<uint64_t> size_of(const std::string& name) const;       // unpacked; nothing if it is absent
  std::string read(const std::string& name, uint64_t max_bytes) const;  // and checks its CRC

 private:
  std::string origin_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

struct ZipEntry {
  std::string name;
  std::string_view bytes;
};

// Atomic and uncompressed.
void write_zip(const fs::path& path, const std::vector<ZipEntry>& entries);

}  // namespace frcnn
