#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data/files/listing.h"

namespace frcnn {

// A dataset's files, to be found by names that may be stale. Paths are as `normal_path` gives them.
class FileIndex {
 public:
  void add_tree(const std::string& folder);
  void add_folder(const std::string& folder);  // without its subfolders

  // The usual image folders beside `folder`, and the files of its parent.
  void add_surroundings(const std::string& folder);

  std::vector<std::string> under(const std::string& folder) const;
  bool has_images_under(const std::string& folder) const;

  // The files whose stem is `stem` once folded.
  std::vector<std::string> with_stem(std::string_view stem) const;

  // The others whose stem differs from `stem` only by what a labelling tool has added to one of the two.
  std::vector<std::string> renamed_from(std::string_view stem) const;

  // The files that share both stem and place (see `place_of`) with `file`, which need not exist.
  std::vector<std::string> companions_of(std::string_view file) const;

  // The files, or the folders, that have the last name of `written` and the most of the names before it.
  std::vector<std::string> files_like(std::string_view written) const;
  std::vector<std::string> folders_like(std::string_view written) const;

 private:
  using Table = std::unordered_map<std::string, std::vector<const std::string*>>;

  static std::vector<std::string> look_up(const Table& table, const std::string& key);
  void add(const std::string& folder, int depth);

  std::set<std::string> trees_;
  std::set<std::string> folders_;
  std::set<std::string> files_;
  Table by_stem_;
  Table by_bare_stem_;  // where that is another
  Table by_place_and_stem_;
};

// Leaves the paths with the highest score.
void keep_best(std::vector<std::string>& paths, const std::function<int(const std::string&)>& score);

}  // namespace frcnn
