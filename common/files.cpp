#include "common/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <fstream>

#include "common/error.h"

namespace frcnn {
namespace {

constexpr std::string_view kPartialExtension = ".partial";

std::string last_error() { return std::generic_category().message(errno); }

// Makes a rename inside `folder` survive a power cut, on the file systems that can.
void sync_folder(const fs::path& folder) {
  const int descriptor = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) throw InputError("{}: no such file", path.string());
  if (error) throw InputError("{}: {}", path.string(), error.message());
  if (fs::is_directory(status)) throw InputError("{}: is a folder, where a file is needed", path.string());
  if (!fs::is_regular_file(status)) throw InputError("{}: is not a regular file", path.string());
  const uint64_t size = fs::file_size(path);
  if (size > max_bytes) {
    throw InputError("{}: has {} bytes, and the limit for such a file is {}", path.string(), size, max_bytes);
  }
  std::string bytes(size, '\0');
  std::ifstream stream(path, std::ios::binary);
  if (!stream.read(bytes.data(), static_cast<std::streamsize>(size))) {
    throw InputError("{}: cannot be read: {}", path.string(), last_error());
  }
  return bytes;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code error;
  if (fs::is_directory(path_, error)) throw InputError("{}: is a folder; name a file", path_.string());
  if (fs::exists(path_, error) && !fs::is_regular_file(path_, error)) {
    throw InputError("{}: is not a regular file, so it cannot be replaced", path_.string());
  }
  std::error_code no_folder;
  if (path_.has_parent_path()) fs::create_directories(path_.parent_path(), no_folder);
  static std::atomic<int> serial;
  partial_ = path_.parent_path() / fmt::format(".frcnn-{}-{}{}", ::getpid(), serial++, kPartialExtension);
  descriptor_ = ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (descriptor_ >= 0) return;
  if (no_folder && errno == ENOENT) errno = no_folder.value();
  if (errno == ENOSPC || errno == EDQUOT)
    throw RunError("{}: cannot be written: {}", path_.string(), last_error());
  throw InputError("{}: cannot be created: {}", path_.string(), last_error());
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) throw RunError("{}: cannot be written: {}", path_.string(), last_error());
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  if (::fsync(descriptor_) != 0 || ::rename(partial_.c_str(), path_.c_str()) != 0) {
    throw RunError("{}: cannot be written: {}", path_.string(), last_error());
  }
  partial_.clear();
  sync_folder(path_.parent_path());
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

bool is_partial_file(const fs::path& path) {
  return path.filename().string().starts_with(".frcnn-") && path.extension() == kPartialExtension;
}

}  // namespace frcnn
