#include "data/files/file_index.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/limits.h"
#include "data/formats/tool_marks.h"

namespace frcnn {
namespace {

// `inside` has the real paths of the folders that lead here.
void walk(const fs::path& folder, int depth, std::vector<fs::path>& inside, std::vector<std::string>& files) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  const auto contains = [&](const fs::path& outer) { return is_under(outer.native(), real.native()); };
  if (error || std::ranges::any_of(inside, contains)) return;
  inside.push_back(real);
  for (const auto& entry : fs::directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (is_litter(name_of(entry.path().native()))) continue;
    if (!entry.is_directory(error)) {
      files.push_back(entry.path().native());
    } else if (depth > 0) {
      walk(entry.path(), depth - 1, inside, files);
    } else if (inside.size() > kMaxFolderDepth) {
      throw InputError("{}: lies deeper than the limit of {} folders", entry.path().string(),
                       kMaxFolderDepth);
    }
  }
  inside.pop_back();
}

}  // namespace

std::vector<std::string> list_files(const std::string& folder, int depth) {
  std::vector<std::string> files;
  std::vector<fs::path> inside;
  if (is_folder(folder)) walk(folder, depth, inside, files);
  std::ranges::sort(files);
  return files;
}

bool is_litter(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

bool is_file(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

bool is_folder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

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

std::string name_some(const std::vector<std::string>& paths, std::string_view folder) {
  constexpr size_t kMostNamed = 12;
  std::vector<std::string> names;
  for (size_t index = 0; index < std::min(paths.size(), kMostNamed); ++index) {
    names.emplace_back(paths[index] == folder ? "." : relative_to(paths[index], folder));
  }
  if (paths.size() > kMostNamed) names.push_back(fmt::format("and {} more", paths.size() - kMostNamed));
  return join(names, ", ");
}

}  // namespace frcnn
