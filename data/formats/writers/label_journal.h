#pragma once

#include <map>
#include <set>

#include "common/files.h"
#include "data/dataset/dataset.h"

namespace frcnn {

constexpr const char* kJournalName = ".frcnn-unfinished";

// The hidden file in which an unfinished LabelJob notes each thing before it writes it. The first entry
// creates it, and one process holds it at a time.
class LabelJournal {
 public:
  // InputError if `folder` has one of another `recipe`, or one that is in use.
  LabelJournal(const fs::path& folder, std::string recipe);

  bool is_open() const { return file_ != nullptr; }

  struct Entry {
    ImageRecord image;
    std::string origin;
  };
  std::vector<Entry> take_entries() { return std::move(entries_); }  // that it had when it was opened
  void add(const ImageRecord& image, const std::string& origin);

  // The texts that a shared file was given.
  void add_version(const fs::path& file, std::string_view text);
  bool has_version(const fs::path& file, std::string_view text) const;
  bool has_version_of(const fs::path& file) const { return versions_.contains(file.filename()); }

  // It holds room on the disk for the shared files of its entries, so that a full disk can still take them.
  void free_reserve();
  void remove();

 private:
  void open(const char* mode);
  void read();
  void append(const nlohmann::ordered_json& line);
  [[noreturn]] void fail(int error) const;

  fs::path path_;
  std::string recipe_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  off_t size_ = 0;  // up to the end of its last whole line
  off_t reserved_ = 0;
  std::vector<Entry> entries_;
  std::map<std::string, std::set<uint64_t>> versions_;  // digests, by the file's name
};

}  // namespace frcnn
