#include "data/formats/support/file_index.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/fold.h"
#include "data/files/limits.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

// A file's stem without what labelling tools add to it: Label Studio's hash in front and underscores for
// blanks, Roboflow's `_jpg.rf.HASH`, and the image's extension in `photo.jpg.txt`.
struct BareStem {
  std::string text;
  bool had_hash = false;
};

// Of eight digits, or a whole UUID, with the mark that follows it.
size_t length_of_hash(std::string_view stem) {
  for (const std::string_view shape : {"########-####-####-####-############-", "########-", "########__"}) {
    const auto fits = [](unsigned char wanted, unsigned char letter) {
      return wanted == '#' ? std::isxdigit(letter) != 0 : wanted == letter;
    };
    if (stem.size() > shape.size() && std::ranges::equal(shape, stem.substr(0, shape.size()), fits))
      return shape.size();
  }
  return 0;
}

BareStem bare_stem(std::string_view folded_stem) {
  const size_t start = length_of_hash(folded_stem), end = folded_stem.find(".rf.", start);
  BareStem bare{std::string(folded_stem.substr(start, end - start)), start > 0 || end != folded_stem.npos};
  const size_t mark = bare.text.find_last_of(end == folded_stem.npos ? "." : "._");
  if (mark != bare.text.npos && has_image_extension("." + bare.text.substr(mark + 1))) bare.text.resize(mark);
  std::ranges::replace(bare.text, ' ', '_');
  std::erase_if(bare.text, [](char letter) { return letter == '(' || letter == ')'; });
  return bare;
}

}  // namespace

void FileIndex::add(const std::string& folder, int depth) {
  std::string_view parent;
  std::string place;
  for (std::string& file : list_files(folder, depth)) {
    const size_t before = files_.size();
    const std::string& kept = *files_.insert(files_.end(), std::move(file));
    if (files_.size() == before) continue;
    if (std::exchange(parent, parent_of(kept)) != parent_of(kept)) place = place_of(kept);
    const std::string stem = fold(stem_of(kept));
    by_stem_[stem].push_back(&kept);
    if (const std::string bare = bare_stem(stem).text; bare != stem) by_bare_stem_[bare].push_back(&kept);
    by_place_and_stem_[place + stem].push_back(&kept);
  }
}

void FileIndex::add_tree(const std::string& folder) {
  for (std::string_view outer = folder; outer.size() > 1; outer = parent_of(outer)) {
    if (trees_.contains(std::string(outer))) return;
  }
  trees_.insert(folder);
  add(folder, kMaxFolderDepth);
}

void FileIndex::add_folder(const std::string& folder) {
  if (folders_.insert(folder).second) add(folder, 0);
}

void FileIndex::add_surroundings(const std::string& folder) {
  const std::string parent(parent_of(folder));
  add_folder(parent);
  for (const char* name : {"images", "Images", "JPEGImages", "img", "imgs"}) {
    add_tree(resolve_path(parent, name));
    if (is_usual_folder(name_of(parent))) {
      add_tree(resolve_path(resolve_path(parent_of(parent), name), name_of(folder)));
    }
  }
}

std::vector<std::string> FileIndex::under(const std::string& folder) const {
  // '0' follows '/' in ASCII.
  return {files_.lower_bound(folder + '/'), files_.lower_bound(folder + '0')};
}

bool FileIndex::has_images_under(const std::string& folder) const {
  return std::any_of(files_.lower_bound(folder + '/'), files_.lower_bound(folder + '0'), is_image_name);
}

std::vector<std::string> FileIndex::look_up(const Table& table, const std::string& key) {
  std::vector<std::string> files;
  if (const auto found = table.find(key); found != table.end()) {
    for (const std::string* file : found->second) files.push_back(*file);
  }
  return files;
}

std::vector<std::string> FileIndex::with_stem(std::string_view stem) const {
  return look_up(by_stem_, fold(stem));
}

std::vector<std::string> FileIndex::renamed_from(std::string_view stem) const {
  const std::string folded = fold(stem);
  const BareStem bare = bare_stem(folded);
  std::vector<std::string> files = look_up(by_stem_, bare.text);
  std::ranges::move(look_up(by_bare_stem_, bare.text), std::back_inserter(files));
  // Two hashes are two uploads, or two dates.
  std::erase_if(files, [&](const std::string& file) {
    const std::string other = fold(stem_of(file));
    return other == folded || (bare.had_hash && bare_stem(other).had_hash);
  });
  return files;
}

std::vector<std::string> FileIndex::companions_of(std::string_view file) const {
  return look_up(by_place_and_stem_, place_of(file) + fold(stem_of(file)));
}

std::vector<std::string> FileIndex::files_like(std::string_view written) const {
  const std::string folded = fold(written);
  std::vector<std::string> files = with_stem(stem_of(folded));
  std::erase_if(files, [&](const std::string& file) { return extension_of(file) != extension_of(folded); });
  keep_best(files, [&](const std::string& file) {
    return 2 * shared_tail(file, written) + (name_of(file) == name_of(written) ? 1 : 0);
  });
  return files;
}

std::vector<std::string> FileIndex::folders_like(std::string_view written) const {
  std::set<std::string_view> all;
  for (const std::string& file : files_) {
    std::string_view folder = parent_of(file);
    while (folder.size() > 1 && all.insert(folder).second) folder = parent_of(folder);
  }
  std::vector<std::string> folders;
  for (const std::string_view folder : all) {
    const auto holds = [&](const std::string& tree) { return is_under(folder, tree); };
    if (std::ranges::any_of(trees_, holds) && shared_tail(folder, written) > 0) folders.emplace_back(folder);
  }
  keep_best(folders, [&](const std::string& folder) { return shared_tail(folder, written); });
  return folders;
}

void keep_best(std::vector<std::string>& paths, const std::function<int(const std::string&)>& score) {
  if (paths.size() < 2) return;
  int best = INT_MIN;
  for (std::string& path : std::exchange(paths, {})) {
    const int points = score(path);
    if (points > best) paths.clear();
    best = std::max(best, points);
    if (points == best) paths.push_back(std::move(path));
  }
}

}  // namespace frcnn
