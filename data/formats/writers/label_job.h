#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <set>

#include "data/formats/writers/label_journal.h"
#include "data/formats/writers/label_writer.h"

namespace frcnn {

// Writes a dataset image by image, and goes on where an earlier job of the same `recipe` was cut short. It
// replaces only what such a job wrote and nobody has changed since.
class LabelJob {
 public:
  // InputError if the folder holds any other annotations, which the new ones could hide.
  LabelJob(LabelWriter writer, std::string recipe);

  const LabelWriter& writer() const { return writer_; }
  std::vector<fs::path> new_shared_files() const;  // those that no earlier job has written

  // What `add` was told of an image of this name, here or in an earlier job; null if there was none.
  const std::string* origin_of(const std::string& name) const;

  // Writes those of the image's files that do not exist. `origin` tells it from others of its name.
  void add(ImageRecord image, const std::string& origin, const std::function<std::string()>& image_bytes);

  // Brings the shared files up to date. Unless `is_complete`, a later job can go on.
  void close(bool is_complete);

  size_t images() const { return images_.size(); }
  size_t boxes() const;

 private:
  using Clock = std::chrono::steady_clock;

  void take_over();
  void refuse_other_annotations() const;
  bool is_written(const std::string& name) const;
  bool may_replace(const LabelWriter::SharedFile& file) const;
  void save();

  LabelWriter writer_;
  LabelJournal journal_;
  std::map<std::string, std::string> origins_;  // by name, of every image that was begun
  std::vector<ImageRecord> images_;             // whose files are all written
  std::set<std::string> done_;                  // their names
  Clock::time_point next_save_;
};

}  // namespace frcnn
