#include "data/formats/cvat_frames.h"

#include <algorithm>

#include "common/text.h"
#include "data/files/paths.h"
#include "data/formats/locate.h"
#include "data/formats/xml_file.h"

namespace frcnn {
namespace {

bool is_before_by_number(const std::string& a, const std::string& b) {
  const auto padded = [](const std::string& name) {
    constexpr size_t kDigits = 20;
    std::string text;
    for (size_t at = 0; at < name.size();) {
      const size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
      if (digits > 0 && digits < kDigits) text.append(kDigits - digits, '0');
      text.append(name, at, std::max<size_t>(digits, 1));
      at += std::max<size_t>(digits, 1);
    }
    return text;
  };
  return padded(a) < padded(b);
}

std::vector<std::string> images_of_task(Draft& draft, const std::string& path) {
  index_images(draft, draft.folder);
  const std::string given =
      draft.options.images.empty() ? "" : resolve_path(draft.folder, draft.options.images);
  for (const std::string& folder : {given.empty() ? std::string(parent_of(path)) : given, draft.folder}) {
    std::vector<std::string> files = draft.files.under(folder);
    std::erase_if(files, std::not_fn(is_image_name));
    if (!files.empty()) return files;
  }
  return {};
}

}  // namespace

std::map<int64_t, std::string> name_frames(Draft& draft, const std::string& path, pugi::xml_node root,
                                           const std::vector<int64_t>& frames) {
  std::map<int64_t, std::string> names;
  for (const int64_t frame : frames) names[frame] = fmt::format("frame_{:06}", frame);
  std::vector<std::string> images = images_of_task(draft, path);
  const auto is_saved = [&](const auto& entry) {
    return std::ranges::any_of(draft.files.with_stem(entry.second), is_image_name);
  };
  const bool lists_images = !root.child("image").empty();
  if (images.empty() || names.empty() || lists_images || std::ranges::any_of(names, is_saved)) return names;

  const pugi::xml_node meta = root.child("meta");
  const pugi::xml_node task = meta.child("job").empty() ? meta.child("task") : meta.child("job");
  const int64_t size = parse_integer(child_text(task, "size")).value_or(-1);
  const int64_t first = std::max<int64_t>(0, parse_integer(child_text(task, "start_frame")).value_or(0));
  // A video's frames go by number. A task of images may have been sorted by number or by letter.
  if (child_text(task, "mode") == "interpolation") std::ranges::stable_sort(images, is_before_by_number);
  std::string doubt;
  if (!std::ranges::is_sorted(images, is_before_by_number))
    doubt = "whose order could be by letter or by number";
  if (size != std::ssize(images) || frames.front() < first || frames.back() - first >= size)
    doubt = "which are not one for each of the task's frames";
  if (!doubt.empty()) {
    throw InputError(
        "{}: its tracks name frames by number, such as {}, but the folder has {} images such as {}, {}; "
        "export "
        "the task as 'CVAT for images', or with its images",
        path, names.begin()->second, images.size(), name_of(images.front()), doubt);
  }
  for (auto& [frame, name] : names) name = images[frame - first];
  draft.note(path, "resolved_path", "its frames are taken to be the {} images in order of name, from {} on",
             size, name_of(images.front()));
  return names;
}

}  // namespace frcnn
