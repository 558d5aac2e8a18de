#include "common/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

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

InputFile::InputFile(const fs::path& path) : name_(path.string()) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) throw InputError("{}: no such file", name_);
  if (error) throw InputError("{}: {}", name_, error.message());
  if (fs::is_directory(status)) {
    const fs::path best = path / "best.safetensors";
    throw InputError("{}: is a folder; name a file{}", name_,
                     fs::exists(best, error) ? ", such as " + best.string() : "");
  }
  if (!fs::is_regular_file(status)) throw InputError("{}: is not a regular file", name_);
  descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor_ < 0) throw InputError("{}: cannot be read: {}", name_, last_error());
  size_ = std::max<off_t>(::lseek(descriptor_, 0, SEEK_END), 0);
}

InputFile::~InputFile() { ::close(descriptor_); }

void InputFile::require_range(uint64_t offset, uint64_t count) const {
  if (offset <= size_ && count <= size_ - offset) return;
  throw InputError("{}: is truncated: it ends after {} bytes; copy or download it again", name_, size_);
}

void InputFile::read_into(uint64_t offset, uint64_t count, void* out) const {
  require_range(offset, count);
  for (uint64_t done = 0; done < count;) {
    const ssize_t got =
        ::pread(descriptor_, static_cast<char*>(out) + done, count - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw InputError("{}: cannot be read: {}", name_, last_error());
    if (got == 0) throw InputError("{}: was truncated while it was being read", name_);
    done += got;
  }
}

std::string InputFile::read(uint64_t offset, uint64_t count) const {
  require_range(offset, count);
  std::string bytes(count, '\0');
  read_into(offset, count, bytes.data());
  return bytes;
}

std::string read_file(const fs::path& path, uint64_t max_bytes) {
  const InputFile file(path);
  if (file.size() <= max_bytes) return file.read(0, file.size());
  throw InputError("{}: has {} bytes, and the limit for such a file is {}", file.name(), file.size(),
                   max_bytes);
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

FileLock::FileLock(const fs::path& path, std::string_view remedy)
    : file_(std::fopen(path.c_str(), "a+e"), std::fclose) {
  if (!file_) throw InputError("{}: cannot be written: {}; {}", path.string(), last_error(), remedy);
}

FileLock::Outcome FileLock::take(bool waits) {
  if (TEMP_FAILURE_RETRY(::flock(fileno(file_.get()), LOCK_EX | (waits ? 0 : LOCK_NB))) == 0)
    return Outcome::kHeld;
  return errno == EWOULDBLOCK ? Outcome::kBusy : Outcome::kNotSupported;
}

}  // namespace frcnn
