#include "detection/io/cache.h"

#include <unistd.h>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/files/listing.h"
#include "detection/io/foreign_weights.h"
#include "detection/io/model_file.h"
#include "detection/io/sha256.h"
#include "detection/io/torch_file.h"

namespace frcnn {
namespace {

constexpr uint64_t kHashedBytes = 1 << 20;  // at a time

std::string sha256_of(const fs::path& path) {
  const InputFile file(path);
  Sha256 digest;
  for (uint64_t offset = 0; offset < file.size(); offset += kHashedBytes)
    digest.add(file.read(offset, std::min(kHashedBytes, file.size() - offset)));
  return digest.hex();
}

bool is_a_whole_file(const fs::path& file) try {
  if (is_torch_file(file)) {
    read_torch_file(file);
  } else {
    read_safetensors_header(file);
  }
  return true;
} catch (const InputError&) {
  return false;
}

// Null for bare weights. InputError if they cannot be used.
std::shared_ptr<Model> open_weights(const fs::path& file) {
  if (holds_model(file)) return std::make_shared<Model>(read_model(file));
  read_foreign_weights(file);
  return nullptr;
}

// A proxy's login page arrives with status 200 too, and so does a file that was cut before it was uploaded.
void check_download(const fs::path& file, const std::string& digest) {
  if (const std::string got = digest.empty() ? "" : sha256_of(file); !got.starts_with(digest))
    throw RunError("what it sent has the SHA-256 digest {}, which should begin with {}", got, digest);
  try {
    open_weights(file);
  } catch (const InputError& error) {
    const std::string fault = cause_of(error, file);
    if (is_a_whole_file(file)) throw InputError("what it sent cannot be used: {}", fault);
    throw RunError("what it sent is neither a whole safetensors nor a whole .pth file: {}", fault);
  }
}

}  // namespace

std::optional<CachedFile> usable_copy(const CacheEntry& entry) {
  std::vector copies{entry.target};
  copies.insert(copies.end(), entry.other_copies.begin(), entry.other_copies.end());
  for (const fs::path& file : copies) {
    if (!is_file(file)) continue;
    try {
      if (entry.digest.empty()) return CachedFile{file, open_weights(file)};
    } catch (const InputError&) {
      continue;
    }
    if (sha256_of(file).starts_with(entry.digest)) return CachedFile{file};
  }
  return std::nullopt;
}

CachedFile fetch_once(const CacheEntry& entry, const std::function<void(const fs::path&)>& fetch) {
  if (const auto cached = usable_copy(entry)) return *cached;
  std::error_code error;
  fs::create_directories(entry.staging_folder, error);
  FileLock lock(entry.staging_folder / "frcnn.lock", entry.remedy);
  if (lock.take(false) == FileLock::Outcome::kBusy)
    log_info("Waiting for another process to download the weights");
  const bool is_alone = lock.take(true) == FileLock::Outcome::kHeld;
  if (const auto cached = usable_copy(entry)) return *cached;
  if (is_alone && fs::remove(entry.target, error)) log_info("The cached copy was damaged");
  for (const fs::path& file : fs::directory_iterator(entry.staging_folder)) {
    if (is_alone && is_partial_file(file)) fs::remove(file, error);
  }

  const fs::path staged = entry.staging_folder / fmt::format(".frcnn-{}.partial", ::getpid());
  try {
    fetch(staged);
    check_download(staged, entry.digest);
  } catch (...) {
    fs::remove(staged, error);
    throw;
  }
  fs::create_directories(entry.target.parent_path());
  fs::rename(staged, entry.target);
  log_info("Cached it as {}", entry.target.string());
  return {entry.target};
}

}  // namespace frcnn
