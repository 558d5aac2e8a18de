#include "data/files/listing.h"

#include <algorithm>

#include "common/error.h"
#include "common/files.h"
#include "data/files/limits.h"
#include "data/files/paths.h"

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

}  // namespace frcnn
