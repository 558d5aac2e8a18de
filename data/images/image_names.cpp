#include <algorithm>
#include <array>

#include "common/error.h"
#include "data/files/file_index.h"
#include "data/files/paths.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

// A dataset has one such file for each image, and opening them all would double the time of reading it.
bool is_named_as_annotations(std::string_view path) {
  constexpr std::array kExtensions{"txt", "xml", "json"};
  return std::ranges::count(kExtensions, extension_of(path)) > 0;
}

// Such as a.jpg~, a.jpg.bak, a.jpg_original and a.tif.ovr.
bool extends_an_images_name(std::string_view path) {
  for (size_t end = path.size() - name_of(path).size() + 1; end < path.size(); ++end) {
    const std::string_view start = path.substr(0, end);
    if (has_image_extension(start) && is_file(std::string(start))) return true;
  }
  return false;
}

// Such as a camera's thumbnail a.THM beside a.JPG, which would get its labels.
bool is_beside_an_image(std::string_view path) {
  const std::string stem = resolve_path(parent_of(path), stem_of(path)) + ".";
  return std::ranges::any_of(kUsualImageExtensions, [&](std::string extension) {
    if (is_file(stem + extension)) return true;
    std::ranges::transform(extension, extension.begin(),
                           [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
    return is_file(stem + extension);
  });
}

}  // namespace

bool is_image_name(std::string_view path) {
  if (has_image_extension(path)) return true;
  if (!path.starts_with('/') || is_named_as_annotations(path) || extends_an_images_name(path)) return false;
  try {
    return holds_an_image(std::string(path)) && !is_beside_an_image(path);
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace frcnn
