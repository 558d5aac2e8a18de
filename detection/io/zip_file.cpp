#include "detection/io/zip_file.h"

#include <zip.h>

#include "common/error.h"

namespace frcnn {
namespace {

constexpr time_t kEntryTime = 946'728'000;  // Any fixed time makes the same entries give the same bytes.

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

bool add_entry(zip_t* archive, const ZipEntry& entry) {
  zip_source_t* const source = zip_source_buffer(archive, entry.bytes.data(), entry.bytes.size(), 0);
  const zip_int64_t index = source == nullptr ? -1 : zip_file_add(archive, entry.name.c_str(), source, 0);
  if (index < 0) {
    zip_source_free(source);
    return false;
  }
  return zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_mtime(archive, index, kEntryTime, 0) == 0;
}

bool pack(const std::vector<ZipEntry>& entries, zip_source_t* memory) {
  zip_t* const archive = zip_open_from_source(memory, ZIP_TRUNCATE, nullptr);
  if (archive == nullptr) return false;
  zip_source_keep(memory);  // The archive has taken the caller's reference.
  bool packed = true;
  for (const ZipEntry& entry : entries) packed = packed && add_entry(archive, entry);
  if (packed && zip_close(archive) == 0) return true;
  zip_discard(archive);
  return false;
}

}  // namespace

ZipReader::ZipReader(const fs::path& path)
    : origin_(path.string()), archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!archive_)
    throw InputError("{}: is a truncated or damaged zip archive; copy or download it again", origin_);
}

std::string ZipReader::first_name() const {
  const char* const name = zip_get_name(archive_.get(), 0, 0);
  return name == nullptr ? "" : name;
}

std::optional<uint64_t> ZipReader::size_of(const std::string& name) const {
  zip_stat_t status;
  if (zip_stat(archive_.get(), name.c_str(), 0, &status) != 0) return std::nullopt;
  return status.size;
}

std::string ZipReader::read(const std::string& name, uint64_t max_bytes) const {
  const std::optional<uint64_t> size = size_of(name);
  if (!size) throw InputError("{}: is damaged, or not from torch.save: it lacks '{}'", origin_, name);
  if (*size > max_bytes) {
    throw InputError("{}: its '{}' has {} bytes, and the limit is {}", origin_, name, *size, max_bytes);
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> entry(zip_fopen(archive_.get(), name.c_str(), 0),
                                                                 zip_fclose);
  std::string bytes(*size, '\0');
  char extra = 0;  // The CRC is checked on reading past the end.
  if (!entry || zip_fread(entry.get(), bytes.data(), *size) != std::ssize(bytes) ||
      zip_fread(entry.get(), &extra, 1) != 0) {
    throw InputError("{}: is damaged in '{}'; copy or download it again", origin_, name);
  }
  return bytes;
}

void write_zip(const fs::path& path, const std::vector<ZipEntry>& entries) {
  AtomicFile file(path);
  const Source memory(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  if (!memory || !pack(entries, memory.get()) || zip_source_open(memory.get()) != 0) {
    throw RunError("{}: the archive cannot be assembled in memory", path.string());
  }
  std::string chunk(1 << 20, '\0');
  while (const zip_int64_t count = zip_source_read(memory.get(), chunk.data(), chunk.size())) {
    if (count < 0) throw RunError("{}: the archive cannot be read back from memory", path.string());
    file.write({chunk.data(), static_cast<size_t>(count)});
  }
  file.commit();
}

}  // namespace frcnn
