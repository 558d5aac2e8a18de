#include "detection/io/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/error.h"

namespace frcnn {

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
  if (descriptor_ < 0)
    throw InputError("{}: cannot be read: {}", name_, std::generic_category().message(errno));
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
    if (got < 0) throw InputError("{}: cannot be read: {}", name_, std::generic_category().message(errno));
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

}  // namespace frcnn
