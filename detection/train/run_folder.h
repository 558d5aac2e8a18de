#pragma once

#include <future>

#include "detection/io/model_file.h"

namespace frcnn {

// The folder of one run, locked against other processes for the life of the object.
class RunFolder {
 public:
  // The first of runs/NAME, runs/NAME-2, ... that does not exist. `claim_numbered` also makes it.
  static fs::path next_numbered(const std::string& name);
  static fs::path claim_numbered(const std::string& name);

  // InputError if starting at `path`, or with `resume` continuing there, would destroy another run's files.
  static void check_usable(const fs::path& path, bool resume);

  RunFolder(fs::path path, bool resume);

  const fs::path& path() const { return path_; }
  fs::path last() const { return path_ / kLastFile; }
  fs::path best() const { return path_ / kBestFile; }
  fs::path config() const { return path_ / "config.yaml"; }
  fs::path report() const { return path_ / "report.html"; }

 private:
  fs::path path_;
  std::optional<FileLock> lock_;
};

// Writes checkpoints off the training thread, one at a time. A failure is thrown by a later call.
class CheckpointWriter {
 public:
  // The best file holds the model without the training state.
  void save(const RunFolder& folder, Checkpoint checkpoint, bool is_best);
  void poll();
  void finish();

 private:
  std::future<void> writing_;
};

}  // namespace frcnn
