#include "data/dataset/related_images.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <map>
#include <set>
#include <span>
#include <unordered_map>

#include "common/log.h"
#include "common/text.h"
#include "data/dataset/holdout.h"
#include "data/dataset/video_frames.h"
#include "data/files/fold.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kDigits = "0123456789";
constexpr auto kCopyWords = std::to_array<std::string_view>({"aug", "augment", "augmented", "flip", "flipped",
                                                             "hflip", "vflip", "mirror", "mirrored", "rot",
                                                             "rotate", "rotated", "tile", "patch", "slice"});

// NAME__SIZE__X___Y, and NAME__X_Y_WIDTH_HEIGHT
size_t window_words(const Words& words) {
  size_t first = words.size();
  while (first > 1 && words[first - 1].find_first_not_of("0123456789.") == std::string::npos) --first;
  const auto gap = std::find(words.begin() + static_cast<ptrdiff_t>(first), words.end(), "");
  return words.end() - gap - std::count(gap, words.end(), "") >= 3 ? words.end() - gap : 0;
}

// NAME_LEFT_TOP_RIGHT_BOTTOM. A date has leading zeros, or is no such rectangle.
size_t corner_words(const Words& words) {
  constexpr int64_t kLeastSide = 32;
  if (words.size() < 5) return 0;
  std::array<int64_t, 4> corners{};
  for (size_t index = 0; index < corners.size(); ++index) {
    const std::string& word = words[words.size() - corners.size() + index];
    if (!is_digits(word) || word.size() > 6 || (word != "0" && word.starts_with('0'))) return 0;
    corners[index] = parse_integer(word).value_or(0);
  }
  return corners[2] - corners[0] >= kLeastSide && corners[3] - corners[1] >= kLeastSide ? corners.size() : 0;
}

// NAME_flipped, NAME_aug3, NAME_tile_2_5
size_t copy_words(const Words& words) {
  for (size_t count = 1; count <= 3 && count < words.size(); ++count) {
    const std::string& word = words[words.size() - count];
    if (std::ranges::count(kCopyWords, word.substr(0, word.find_last_not_of(kDigits) + 1)) > 0) return count;
    if (!is_digits(word)) break;
  }
  return 0;
}

// Roboflow turns the extension into one more word, each time that it exports an image.
void drop_extensions(Words& words) {
  while (words.size() > 1 && has_image_extension("." + words.back())) words.pop_back();
}

bool is_derived(const std::string& path, const std::string& source) {
  return source != fold_latin(image_stem(path));
}

// Knows a file again under another name or link, and a copy of it under the same name.
class KnownFiles {
 public:
  void add(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return;
    ids_.emplace(status.st_dev, status.st_ino);
    namesakes_.emplace(std::pair(name_of(path), status.st_size), &path);
  }

  bool has(const std::string& path) const {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return false;
    if (ids_.contains({status.st_dev, status.st_ino})) return true;
    const auto namesake = namesakes_.find({name_of(path), status.st_size});
    if (namesake == namesakes_.end() || status.st_size == 0) return false;
    std::ifstream one(path, std::ios::binary);
    std::ifstream other(*namesake->second, std::ios::binary);
    using Bytes = std::istreambuf_iterator<char>;
    return one && other && std::equal(Bytes(one), Bytes(), Bytes(other), Bytes());
  }

 private:
  std::set<std::pair<dev_t, ino_t>> ids_;
  std::map<std::pair<std::string_view, off_t>, const std::string*> namesakes_;
};

// Those of the first split, if it is `train` and they are to be left out of it.
std::set<const ImageRecord*> held_files(const Dataset& dataset, const DataOptions& options) {
  if (dataset.splits.size() < 2 || dataset.splits.front().name != "train" ||
      holdout_rule(options) != HoldoutBy::kScene)
    return {};
  KnownFiles files;
  for (const Split& split : std::span(dataset.splits).subspan(1)) {
    for (const ImageRecord& image : split.images) files.add(image.path);
  }
  std::set<const ImageRecord*> held;
  for (const ImageRecord& image : dataset.splits.front().images) {
    if (files.has(image.path)) held.insert(&image);
  }
  if (2 * held.size() >= dataset.splits.front().images.size()) held.clear();
  return held;
}

}  // namespace

std::string source_of(const std::string& path, bool trusts_words) {
  std::string stem = fold_latin(image_stem(path));
  stem = stem.substr(0, stem.find(".rf."));
  Words words = split(stem, '_');
  while (true) {
    drop_extensions(words);
    const size_t count =
        std::max({window_words(words), corner_words(words), trusts_words ? copy_words(words) : 0});
    if (count == 0) return stem;
    words.resize(words.size() - count);
    stem = join(words, "_");
  }
}

constexpr const char* kTrainedOn = "trained_on";
constexpr const char* kRelated = "related_across_splits";

std::vector<Problem> find_overlap(const Split& train, const Split& held, const std::string& file,
                                  const std::function<bool()>& leaves_files_out) {
  KnownFiles files;
  std::unordered_map<std::string, const ImageRecord*> sources, videos;
  for (const ImageRecord& image : train.images) {
    files.add(image.path);
    videos.emplace(video_named_in(image.path), &image);
    const std::string source = source_of(image.path);
    if (const auto [entry, is_new] = sources.emplace(source, &image);
        !is_new && is_derived(image.path, source))
      entry->second = &image;
  }
  size_t same = 0;
  size_t related = 0;
  std::string example;
  for (const ImageRecord& image : held.images) {
    const std::string source = source_of(image.path);
    const auto kin = sources.find(source);
    if (files.has(image.path)) {
      ++same;
    } else if (kin != sources.end() &&
               (is_derived(image.path, source) || is_derived(kin->second->path, source))) {
      // Equal plain names say nothing: many datasets number each split from 1.
      if (related++ == 0) example = fmt::format("{} and {}", name_of(image.path), name_of(kin->second->path));
    } else if (const auto video = videos.find(video_named_in(image.path));
               video != videos.end() && !video->first.empty()) {
      if (related++ == 0)
        example = fmt::format("{} and {}", name_of(image.path), name_of(video->second->path));
    }
  }
  std::vector<Problem> problems;
  const auto share = [&](size_t count) {
    const char* role = held.name == "val" ? "validation" : "test";
    return count == held.images.size()
               ? fmt::format("every {} image is", role)
               : fmt::format("{} of the {} {} images are", count, held.images.size(), role);
  };
  if (same > 0) {
    problems.push_back(
        {file, kTrainedOn,
         leaves_files_out && leaves_files_out()
             ? fmt::format("{} in 'train' too; training leaves those out", share(same))
             : fmt::format("{} trained on too, so the AP on '{}' flatters", share(same), held.name)});
  }
  if (related > 0) {
    problems.push_back({file, kRelated,
                        fmt::format("{} named like a tile, copy or frame of what is trained on, such as {}, "
                                    "so the AP on '{}' may flatter",
                                    share(related), example, held.name)});
  }
  return problems;
}

void note_overlaps(Dataset& dataset, const std::string& file, const DataOptions& options) {
  std::erase_if(dataset.problems, [](const Problem& problem) {
    return problem.kind == kTrainedOn || problem.kind == kRelated;
  });
  const Split& first = dataset.splits.front();
  const auto leaves_files_out = [&] { return !held_files(dataset, options).empty(); };
  for (const Split& split : dataset.splits) {
    if (first.name == "train" && &split != &first)
      std::ranges::move(find_overlap(first, split, file, leaves_files_out),
                        std::back_inserter(dataset.problems));
  }
}

void leave_out_held_files(Dataset& dataset, const DataOptions& options) {
  const std::set<const ImageRecord*> held = held_files(dataset, options);
  if (held.empty()) return;
  std::erase_if(dataset.splits.front().images,
                [&](const ImageRecord& image) { return held.contains(&image); });
  log_info("{} images are not trained on, since another split has them", held.size());
}

}  // namespace frcnn
