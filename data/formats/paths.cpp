#include "data/formats/paths.h"

#include <algorithm>
#include <array>

#include "common/files.h"
#include "common/text.h"

namespace frcnn {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_role_word(std::string_view word) {
  return is_one_of(word, {"images", "image", "img", "imgs", "jpegimages", "labels", "label", "annotations",
                          "annotation", "annots", "anns", "ann", "xml", "xmls"});
}

std::string_view split_of_word(std::string_view word) {
  if (is_one_of(word, {"train", "training"})) return "train";
  if (is_one_of(word, {"val", "valid", "validation"})) return "val";
  if (is_one_of(word, {"test", "testing"})) return "test";
  return {};
}

bool is_usual_word(const std::string& word) {
  return is_role_word(word) || !split_of_word(word).empty() || is_one_of(word, {"obj", "data", "set"});
}

}  // namespace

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

bool is_image_name(std::string_view path) {
  // The last three cannot be decoded, and are listed so that they are named rather than passed over.
  return is_one_of(extension_of(path), {"jpg", "jpeg", "jpe", "jfif", "mpo", "png", "webp", "tif", "tiff",
                                        "bmp", "pgm", "ppm", "gif", "heic", "avif"});
}

std::string_view image_stem(std::string_view path) {
  return is_image_name(path) ? stem_of(path) : name_of(path);
}

int shared_tail(std::string_view a, std::string_view b) {
  const std::array names{split(fold(a), '/'), split(fold(b), '/')};
  const auto ends = std::mismatch(names[0].rbegin(), names[0].rend(), names[1].rbegin(), names[1].rend());
  return static_cast<int>(ends.first - names[0].rbegin());
}

std::vector<std::string> words_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::ranges::replace_if(
      letters, [](unsigned char code) { return code < 'a' || (code > 'z' && code < 0x80); }, ' ');
  std::vector<std::string> words = split(letters, ' ');
  std::erase(words, "");
  return words;
}

std::string split_named(std::string_view name) {
  std::string found;
  for (const std::string& word : words_of(name)) {
    if (!is_usual_word(word)) return {};
    if (split_of_word(word).empty()) continue;
    if (!found.empty()) return {};
    found = split_of_word(word);
  }
  return found;
}

std::string split_of_folder(std::string_view relative) {
  std::string found;
  for (const std::string& name : split(relative, '/')) {
    if (std::string named = split_named(name); !named.empty()) found = std::move(named);
  }
  return found;
}

bool is_usual_folder(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::all_of(words, is_usual_word) &&
         (std::ranges::any_of(words, is_role_word) || !split_named(name).empty());
}

std::string place_of(std::string_view file) {
  std::string place;
  for (const std::string& name : split(parent_of(file), '/')) {
    if (!is_usual_folder(name)) {
      place += fold(name) + '/';
      continue;
    }
    std::string rest = split_named(name);
    std::ranges::copy_if(name, std::back_inserter(rest),
                         [](char code) { return code >= '0' && code <= '9'; });
    if (!rest.empty()) place += rest + '/';
  }
  return place;
}

}  // namespace frcnn
