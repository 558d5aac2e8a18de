#include "data/files/paths.h"

#include <algorithm>

#include "common/files.h"
#include "common/text.h"

namespace frcnn {

std::string normal_path(const std::string& path) {
  std::string normal = fs::absolute(path).lexically_normal().string();
  if (normal.size() > 1 && normal.ends_with('/')) normal.pop_back();
  return normal;
}

std::string resolve_path(std::string_view folder, std::string_view written) {
  std::string path(written);
  std::ranges::replace(path, '\\', '/');
  if (!path.starts_with('/')) path = std::string(folder) + '/' + path;
  const bool is_plain =
      path.find("/.") == std::string::npos && path.find("//") == std::string::npos && !path.ends_with('/');
  return is_plain ? path : normal_path(path);
}

std::string_view parent_of(std::string_view path) {
  const size_t slash = path.rfind('/');
  return slash == std::string_view::npos ? std::string_view() : path.substr(0, std::max<size_t>(slash, 1));
}

std::string_view name_of(std::string_view path) { return path.substr(path.find_last_of("/\\") + 1); }

std::string_view stem_of(std::string_view path) {
  const std::string_view name = name_of(path);
  return name.substr(0, name.rfind('.'));
}

std::string extension_of(std::string_view path) {
  const std::string_view name = name_of(path);
  const size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? std::string() : lower_case(name.substr(dot + 1));
}

bool is_under(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

std::string_view relative_to(std::string_view path, std::string_view folder) {
  if (!is_under(path, folder)) return path;
  path.remove_prefix(folder.size());
  return path.starts_with('/') ? path.substr(1) : path;
}

bool has_image_extension(std::string_view path) {
  return std::ranges::count(kUsualImageExtensions, extension_of(path)) > 0;
}

std::string_view image_stem(std::string_view path) {
  return has_image_extension(path) ? stem_of(path) : name_of(path);
}

std::string name_some(std::vector<std::string> paths, std::string_view folder) {
  for (std::string& path : paths) path = std::string(path == folder ? "." : relative_to(path, folder));
  return list_some(std::move(paths));
}

}  // namespace frcnn
