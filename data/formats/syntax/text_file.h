#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/dataset/dataset.h"

namespace frcnn {

// Reads a dataset's text files, and notes in `problems` each one whose encoding had to be guessed.
class TextFiles {
 public:
  // `encoding` is data.encoding.
  TextFiles(std::string encoding, std::vector<Problem>& problems)
      : encoding_(std::move(encoding)), problems_(problems) {}

  // With "\n" for every kind of line end, and plain spaces for no-break ones.
  std::string read(const std::string& path, uint64_t max_bytes);

  // Likewise, in the encoding that its XML declaration gives, if the bytes allow it.
  std::string read_xml(const std::string& path, uint64_t max_bytes);

  std::vector<std::string> read_names(const std::string& path,
                                      uint64_t max_bytes);      // lines, trimmed, not blank
  std::vector<std::string> read_list(const std::string& path);  // also unquoted, and without # comments

  // For a file that its reader opens itself, and takes piece by piece.
  void note_opened(const std::string& path) { paths_.push_back(path); }
  std::string decode(std::string_view bytes, const std::string& path);

  bool has_encoding() const { return !encoding_.empty(); }
  std::vector<std::string> take_paths() { return std::move(paths_); }  // of all that were read

 private:
  std::string encoding_;
  std::vector<Problem>& problems_;
  std::vector<std::string> paths_;
  std::string last_guessed_;
};

// The start of a file, good enough to look for ASCII words in; empty if it cannot be read.
std::string peek_text(const std::string& path);

// Takes the first line off `text`, and returns it trimmed.
std::string_view take_line(std::string_view& text);

// The start of a value, for a message.
std::string excerpt(std::string_view text);

}  // namespace frcnn
