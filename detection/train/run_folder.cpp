#include "detection/train/run_folder.h"

#include "common/error.h"

namespace frcnn {

fs::path RunFolder::next_numbered(const std::string& name) {
  for (int number = 1;; ++number) {
    fs::path path = fs::path("runs") / (number == 1 ? name : fmt::format("{}-{}", name, number));
    if (!fs::exists(fs::symlink_status(path))) return path;
  }
}

fs::path RunFolder::claim_numbered(const std::string& name) {
  fs::create_directories("runs");
  while (true) {
    if (fs::path path = next_numbered(name); fs::create_directory(path)) return path;
  }
}

void RunFolder::check_usable(const fs::path& path, bool resume) {
  if (fs::exists(path) && !fs::is_directory(path))
    throw InputError("{}: is a file; --out needs a folder", path.string());
  const auto has = [&](const char* name) { return fs::exists(path / name); };
  // A run writes metrics.jsonl first, and last.safetensors before best.safetensors.
  const bool can_continue = has(kLastFile) || (has("metrics.jsonl") && !has("best.safetensors"));
  if (can_continue && !resume) {
    throw InputError("{}: already holds a run; add --resume to continue it, or choose another --out",
                     path.string());
  }
  for (const char* name : {"best.safetensors", "config.yaml", "report.html"}) {
    if (!can_continue && has(name)) {
      throw InputError(
          "{}: holds {}, which would be overwritten, and no last.safetensors to resume; choose another "
          "--out{}",
          path.string(), name,
          has(kBestFile)
              ? fmt::format(". To train on from it, add model.weights={}", (path / kBestFile).string())
              : "");
    }
  }
}

RunFolder::RunFolder(fs::path path, bool resume) : path_(std::move(path)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) throw InputError("{}: cannot be created: {}", path_.string(), error.message());
  // A file system without locks does not stop a run.
  if (lock_.emplace(path_ / ".lock", "choose another --out").take(false) == FileLock::Outcome::kBusy) {
    throw InputError("{}: another process is training there; wait for it, or choose another --out",
                     path_.string());
  }
  check_usable(path_, resume);
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    if (is_partial_file(entry.path())) fs::remove(entry.path());
  }
}

void CheckpointWriter::save(const RunFolder& folder, Checkpoint checkpoint, bool is_best) {
  finish();
  writing_ = std::async(std::launch::async, [&folder, is_best, pending = std::move(checkpoint)]() mutable {
    const Checkpoint owned = std::move(pending);  // so that its memory is freed as soon as it is written
    // If the process dies between the two, resuming writes the best file from the last.
    write_checkpoint(folder.last(), owned);
    if (is_best) write_model(folder.best(), owned.model);
  });
}

void CheckpointWriter::poll() {
  if (writing_.valid() && writing_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    writing_.get();
}

void CheckpointWriter::finish() {
  if (writing_.valid()) writing_.get();
}

}  // namespace frcnn
