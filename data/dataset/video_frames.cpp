#include "data/dataset/video_frames.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <regex>
#include <set>
#include <span>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/dataset/related_images.h"

namespace frcnn {
namespace {

using Words = std::set<std::string_view>;

enum class Numbering {
  kCounter,    // NAME_12
  kSixDigits,  // NAME_000012, as `predict --labels` names frames
  kFrames,     // NAME_frame12, NAME_mp4-12, NAME.mp4#t=1.2
};

struct NumberedName {
  std::string series;  // all before the number
  double number = 0;
  Numbering numbering = Numbering::kCounter;
  bool is_common = false;  // Such a name says nothing of the scene, so the folder has to.
};

// NAME_frame12_left, or frame12_NAME.
std::optional<NumberedName> frame_amid(const std::string& stem) {
  static const std::regex kFrame("(^|[^a-z])frame[ _-]?([0-9]{1,12})([^a-z0-9]+[a-z].*)");
  std::smatch found;
  if (!std::regex_search(stem, found, kFrame)) return std::nullopt;
  const bool is_named_before = found.position(0) > 0;
  const std::string series = is_named_before ? found.prefix().str() : found.str(3);
  return NumberedName{series, parse_double(found.str(2)).value_or(0), Numbering::kFrames,
                      !is_named_before && series.find_first_of("0123456789") == series.npos};
}

std::optional<NumberedName> numbered_name(const std::string& path) {
  static const Words kOfVideos{"frame", "frames", "mp", "mov", "avi", "mkv", "webm", "wmv", "mts", "mpg"};
  static const Words kCommon{"frame", "frames", "img",     "image", "im",
                             "photo", "pic",    "picture", "dsc",   "dji"};
  std::string stem = source_of(path);
  // Roboflow makes a word of the extension.
  while (stem.find('_') != stem.npos && has_image_extension("." + stem.substr(stem.rfind('_') + 1)))
    stem.resize(stem.rfind('_'));
  if (stem.find("frame") != stem.npos) {
    if (std::optional<NumberedName> name = frame_amid(stem)) return name;
  }
  const size_t time = stem.rfind("#t=");
  const size_t start = time != stem.npos ? time + 3 : stem.find_last_not_of("0123456789") + 1;
  const std::optional<double> number = parse_double(stem.substr(start));
  if (!number || !(*number >= 0)) return std::nullopt;
  NumberedName name{stem.substr(0, start), *number};
  const std::vector<std::string> words = words_of(name.series);
  name.is_common =
      name.series.find_first_of("0123456789") == stem.npos &&
      std::ranges::all_of(words, [&](const std::string& word) { return kCommon.contains(word); });
  const bool is_year = name.series.size() == 5 && words.empty();  // as in Pascal VOC
  if (stem.size() - start == 6 && name.series.ends_with('_') && !name.is_common && !is_year)
    name.numbering = Numbering::kSixDigits;
  const size_t last = name.series.find_last_not_of(" ._-");
  const bool ends_in_a_word =
      last != stem.npos && !words.empty() &&
      name.series.substr(0, last + 1).ends_with(words.back() == "mp" ? "mp4" : words.back());
  if (time != stem.npos || (ends_in_a_word && kOfVideos.contains(words.back())))
    name.numbering = Numbering::kFrames;
  return name;
}

std::string key_of(const NumberedName& name, const std::string& path) {
  return name.is_common ? fmt::format("{}/{}", parent_of(path), name.series) : name.series;
}

struct Series {
  std::string name;
  Numbering numbering = Numbering::kCounter;
  std::multimap<double, size_t> images;  // by number

  bool has_several_numbers() const { return images.begin()->first != images.rbegin()->first; }
};

std::vector<Series> find_series(const Split& split) {
  std::vector<Series> all;
  std::map<std::string, size_t> places;
  std::map<std::string, int> namesakes;
  for (size_t index = 0; index < split.images.size(); ++index) {
    const std::string& path = split.images[index].path;
    const std::optional<NumberedName> name = numbered_name(path);
    if (!name) continue;
    const auto [place, is_new] = places.try_emplace(key_of(*name, path), all.size());
    if (is_new) all.push_back({fmt::format("{}/{}", name->series, namesakes[name->series]++)});
    Series& series = all[place->second];
    series.numbering = std::max(series.numbering, name->numbering);
    series.images.emplace(name->number, index);
  }
  std::erase_if(all, std::not_fn(&Series::has_several_numbers));
  return all;
}

// Whether most objects of `before` are in nearly the same place in `after`.
bool follows(const ImageRecord& before, const ImageRecord& after) {
  constexpr size_t kMostCompared = 20;
  constexpr float kLeastIou = 0.7F;
  const auto boxes = std::span(before.objects).first(std::min(before.objects.size(), kMostCompared));
  const auto stayed = std::ranges::count_if(boxes, [&](const Object& box) {
    return std::ranges::any_of(after.objects, [&](const Object& other) {
      return other.label == box.label && iou(box.box(), other.box()) >= kLeastIou;
    });
  });
  return 2 * stayed > std::ssize(boxes);
}

// The runs of a series in which each image follows the one before. Tiles and copies share their number.
std::vector<Video> shots_of(const Series& series, const Split& split) {
  std::vector<Video> shots;
  const ImageRecord* before = nullptr;
  for (auto first = series.images.begin(); first != series.images.end();) {
    const ImageRecord& image = split.images[first->second];
    if (before == nullptr || !follows(*before, image))
      shots.push_back({fmt::format("{}/{}", series.name, first->first)});
    before = &image;
    for (const auto end = series.images.upper_bound(first->first); first != end; ++first)
      shots.back().frames.push_back(first->second);
  }
  return shots;
}

// Boxes that never change, such as one around each whole image, say nothing of what the images show.
bool has_fixed_boxes(const Series& series, const Split& split) {
  const auto numbers = [](const Object& box) { return std::tuple(box.x, box.y, box.width, box.height); };
  const ImageRecord& first = split.images[series.images.begin()->second];
  return std::ranges::all_of(series.images, [&](const auto& entry) {
    return std::ranges::equal(split.images[entry.second].objects, first.objects, {}, numbers, numbers);
  });
}

// As gull_001 and tern_001 are: it has most of the boxes of its commonest class.
bool is_named_for_a_class(const Series& series, const Split& split, const std::map<int, size_t>& totals) {
  std::map<int, size_t> counts;
  for (const auto& [number, index] : series.images) {
    for (const Object& object : split.images[index].objects) ++counts[object.label];
  }
  const auto most = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return most != counts.end() && 2 * most->second > totals.at(most->first);
}

}  // namespace

std::vector<Video> find_videos(const Split& split, size_t largest) {
  constexpr int kLeastCounters = 4;  // Fewer are rather the counters of cameras.
  std::map<int, size_t> totals;
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) ++totals[object.label];
  }
  const std::vector<Series> all = find_series(split);
  const auto with_six_digits = std::ranges::count(all, Numbering::kSixDigits, &Series::numbering);
  std::vector<Video> videos;
  for (const Series& series : all) {
    std::vector<Video> shots = shots_of(series, split);
    const bool is_sure = series.numbering == Numbering::kFrames ||
                         (series.numbering == Numbering::kSixDigits &&
                          (with_six_digits > 1 || 2 * shots.size() <= series.images.size()));
    if (is_sure || (std::ssize(all) >= kLeastCounters && series.images.size() <= largest &&
                    !is_named_for_a_class(series, split, totals))) {
      Video& video = videos.emplace_back(Video{.name = series.name, .is_sure = is_sure});
      for (const auto& [number, index] : series.images) video.frames.push_back(index);
      continue;
    }
    if (has_fixed_boxes(series, split)) continue;
    for (Video& shot : shots) {
      const auto source = [&](size_t index) { return source_of(split.images[index].path); };
      if (shot.frames.size() > 1 && source(shot.frames.front()) != source(shot.frames.back()))
        videos.push_back(std::move(shot));
    }
  }
  return videos;
}

std::string video_named_in(const std::string& path) {
  const std::optional<NumberedName> name = numbered_name(path);
  return name && name->numbering == Numbering::kFrames ? key_of(*name, path) : "";
}

}  // namespace frcnn
