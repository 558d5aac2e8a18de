#include "data/files/listing.h"

#include <map>

#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/parallel.h"
#include "common/text.h"
#include "common/url.h"
#include "data/files/digest.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/voc_masks.h"
#include "data/images/decoders.h"
#include "data/images/image_header.h"
#include "data/video/video.h"
#include "detection/predict/sources.h"

namespace frcnn {
namespace {

// Fills in what `source` is. False if it is neither an image nor a video. A file that is named as an image
// and is none counts as a damaged one, so that it gets an error.
bool identify(Source& source) {
  constexpr uint64_t kHeadBytes = 256;
  const std::string& path = source.path;
  try {
    const std::string head = InputFile(path).head(kHeadBytes);
    const std::optional<ImageFormat> format = image_format_of(head);
    // Motion JPEG and an animated AVIF begin as a still does.
    const bool may_be_video =
        !format || is_heif_sequence(head) || (format == ImageFormat::kJpeg && !has_image_extension(path));
    source.is_video = may_be_video && holds_a_video(path);
    return source.is_video || has_image_extension(path) || holds_an_image(path);
  } catch (const InputError& error) {
    source.fault = error.what();
    return has_image_extension(path) || is_file(path);
  }
}

Source named_source(const std::string& path) {
  Source source{path, path.size() - fs::path(path).filename().native().size()};
  std::error_code error;
  if (!fs::exists(path, error) && !error) {
    const std::string shown = without_credentials(path);  // It may be a camera's URL.
    source = {shown, shown.size() - fs::path(shown).filename().native().size()};
    source.fault = shown + ": no such file or folder";
  } else if (!identify(source) && source.fault.empty()) {
    try {
      read_image_header(path);
    } catch (const InputError& cause) {
      source.fault = fmt::format("{}; no video was found in it either", cause.what());
    }
  }
  return source;
}

// What `list_files` leaves out: hidden files, the litter of archivers, and folders that cannot be read.
std::vector<std::string> unlisted_entries(const std::string& folder, const std::vector<std::string>& listed) {
  std::vector<std::string> entries;
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  for (; entry != fs::end(entry); entry.increment(error)) {
    const bool is_folder = entry->is_directory(error);
    const std::string path = entry->path().native() + (is_folder ? "/" : "");
    const auto next = std::ranges::lower_bound(listed, path);
    if (next != listed.end() && (is_folder ? next->starts_with(path) : *next == path)) continue;
    entry.disable_recursion_pending();
    if (!is_folder || !fs::is_empty(path, error)) entries.push_back(path);
  }
  return entries;
}

// A few of each extension, so that a thousand label files do not hide one raw photo.
void report_skipped(const std::string& folder, std::vector<std::string> paths) {
  constexpr size_t kMostOfAKind = 3;
  constexpr size_t kMostKinds = 20;
  std::ranges::sort(paths);
  std::map<std::string, size_t> counts;
  std::vector<std::string> names;
  for (const std::string& path : paths) {
    if (++counts[extension_of(path)] <= kMostOfAKind && names.size() < kMostOfAKind * kMostKinds)
      names.push_back(printable(fs::path(path).lexically_relative(folder).native()));
  }
  if (names.size() < paths.size()) names.push_back(fmt::format("and {} more", paths.size() - names.size()));
  log_info("{}: skipped {}, as hidden, as labels, or as no image or video that can be decoded: {}", folder,
           paths.size(), join(names, ", "));
}

void add_folder(const std::string& folder, std::vector<Source>& sources) {
  const std::vector<std::string> files = list_files(folder, kMaxFolderDepth);
  const bool wants_masks = is_voc_mask_picture(folder + "/");
  std::vector<std::optional<Source>> found(files.size());
  parallel_for_each(files.size(), [&](size_t index) {
    const std::string& path = files[index];
    Source source{path, path.size() - fs::path(path).lexically_relative(folder).native().size()};
    if ((wants_masks || !is_voc_mask_picture(path)) && identify(source)) found[index] = std::move(source);
  });
  std::vector<std::string> skipped = unlisted_entries(folder, files);
  const size_t before = sources.size();
  for (size_t index = 0; index < files.size(); ++index) {
    if (found[index]) {
      sources.push_back(std::move(*found[index]));
    } else {
      skipped.push_back(files[index]);
    }
  }
  if (!skipped.empty()) report_skipped(folder, std::move(skipped));
  if (sources.size() == before) sources.push_back({folder, 0, folder + ": holds no images or videos"});
}

}  // namespace

std::vector<Source> list_sources(const std::vector<std::string>& words) {
  std::vector<Source> sources;
  for (const std::string& word : words) {
    if (is_folder(word)) {
      add_folder(word, sources);
    } else {
      sources.push_back(named_source(word));
    }
  }
  return sources;
}

std::string digest_of_source(const std::string& path) {
  constexpr uint64_t kSampledBytes = 65536;
  const InputFile file(path);
  const uint64_t count = std::min(file.size(), kSampledBytes);
  std::string sample = fmt::format("{}/{}", name_of(path), file.size());
  for (const uint64_t halves : {0, 1, 2}) sample += file.read((file.size() - count) * halves / 2, count);
  return fmt::format("{:016x}", Digest().add_text(sample).value());
}

}  // namespace frcnn
