#include "detection/predict/crops.h"

#include <map>
#include <set>

#include "common/encoding.h"
#include "common/error.h"
#include "common/text.h"
#include "data/files/digest.h"
#include "data/files/paths.h"
#include "data/images/drawing_mark.h"
#include "detection/predict/cut_out.h"
#include "detection/predict/names.h"
#include "detection/report/draw.h"

namespace frcnn {
namespace {

std::string digest_of(std::string_view text) {
  return fmt::format("{:016x}", Digest().add_text(text).value());
}

// A source stays the same when it is edited, and when its folder is moved.
struct Identity {
  std::string by_path;
  std::string by_contents;
};

Identity identity_of(const std::string& path) {
  const std::string by_contents = digest_of_source(path);
  const fs::path place = fs::canonical(fs::absolute(path).parent_path()) / fs::path(path).filename();
  return {digest_of(place.native()), by_contents};
}

// CLASS/STEM of the file CLASS/STEM_N.jpg.
std::string_view place_of_crop(std::string_view name) { return name.substr(0, name.rfind('_')); }

struct EarlierCrop {
  std::string file;
  std::string stem;  // of its image or frame
  Identity source;
};

std::optional<EarlierCrop> read_crop(const fs::path& file, const fs::path& folder) {
  const std::string name = file.lexically_relative(folder);
  const std::string_view place = place_of_crop(name);
  const std::string_view ending = std::string_view(name).substr(place.size());  // _N.jpg
  if (!ending.ends_with(".jpg") || !is_digits(ending.substr(1, ending.size() - 5))) return std::nullopt;
  try {
    const std::vector<std::string> words = split(read_drawing_note(file), ' ');
    if (words.size() != 3 || words[0] != digest_of(place)) return std::nullopt;
    return EarlierCrop{file, std::string(place.substr(place.find('/') + 1)), Identity{words[1], words[2]}};
  } catch (const InputError&) {
    return std::nullopt;
  }
}

// Also those of classes that the model does not have.
std::vector<EarlierCrop> find_earlier_crops(const fs::path& folder) {
  constexpr auto kOptions = fs::directory_options::skip_permission_denied;
  std::vector<EarlierCrop> crops;
  std::error_code missing;
  for (const auto& class_folder : fs::directory_iterator(folder, kOptions, missing)) {
    for (const auto& entry : fs::recursive_directory_iterator(class_folder, kOptions, missing)) {
      if (entry.is_symlink(missing)) continue;
      if (std::optional<EarlierCrop> crop = read_crop(entry.path(), folder))
        crops.push_back(std::move(*crop));
    }
  }
  return crops;
}

// Whether the stem of an image, or for a video that of any of its frames, is among `taken`.
bool is_taken(const std::set<std::string>& taken, const std::string& stem, bool is_video) {
  if (!is_video) return taken.contains(stem);
  // ':' follows '9' in ASCII.
  return std::any_of(
      taken.lower_bound(stem + "_0"), taken.lower_bound(stem + "_:"), [&](const std::string& other) {
        return other.size() >= frame_stem(stem, 0).size() && is_digits(other.substr(stem.size() + 1));
      });
}

std::vector<std::string> folder_names(const std::vector<ClassInfo>& classes) {
  constexpr size_t kLongest = 200;
  std::vector<std::string> names;
  DistinctNames distinct;
  for (const ClassInfo& entry : classes) {
    std::string wanted = as_valid_utf8(printable(entry.name).substr(0, kLongest));
    std::ranges::replace_if(wanted, [](char letter) { return letter == '/' || letter == '\\'; }, '_');
    if (wanted.empty() || wanted.starts_with('.')) wanted.insert(0, "_");
    names.push_back(distinct.take(wanted));
  }
  return names;
}

// For each of `crops`, the index of its source, or `sources.size()` if it is none of them.
std::vector<size_t> find_owners(const std::vector<EarlierCrop>& crops, const std::vector<Source>& sources,
                                const std::vector<std::string>& wanted_stems) {
  std::set<std::string_view> cropped;
  for (const EarlierCrop& crop : crops) cropped.insert(crop.source.by_path);
  std::map<std::string, size_t> in_place;
  std::map<std::string, size_t> moved;
  for (size_t index = 0; index < sources.size() && !crops.empty(); ++index) {
    try {
      const Identity identity = identity_of(sources[index].path);
      in_place.emplace(identity.by_path, index);
      if (!cropped.contains(identity.by_path)) moved.emplace(identity.by_contents, index);
    } catch (const InputError&) {
      continue;  // It gets a row with the error.
    }
  }
  std::vector<size_t> owners;
  for (const auto& [file, stem, source] : crops) {
    size_t& owner = owners.emplace_back(sources.size());
    if (const auto same = in_place.find(source.by_path); same != in_place.end()) {
      owner = same->second;
    } else if (const auto like = moved.find(source.by_contents);
               like != moved.end() && stem.starts_with(wanted_stems[like->second])) {
      owner = like->second;
    }
  }
  return owners;
}

}  // namespace

PredictCrops::PredictCrops(fs::path folder, const std::vector<Source>& sources,
                           const std::vector<std::string>& wanted_stems,
                           const std::vector<ClassInfo>& classes)
    : folder_(std::move(folder)),
      sources_(sources),
      entries_(sources.size()),
      class_folders_(folder_names(classes)) {
  const std::vector<EarlierCrop> crops = find_earlier_crops(folder_);
  const std::vector<size_t> owners = find_owners(crops, sources, wanted_stems);
  std::set<std::string> taken;
  std::multimap<size_t, const std::string*> stems_of_source;
  for (size_t index = 0; index < crops.size(); ++index) {
    taken.insert(crops[index].stem);
    if (owners[index] == sources.size()) continue;
    entries_[owners[index]].earlier.push_back(crops[index].file);
    stems_of_source.emplace(owners[index], &crops[index].stem);
  }
  DistinctNames stems;
  // Images choose first, since a video takes the stems of any number of frames.
  for (const bool videos : {false, true}) {
    for (size_t index = 0; index < sources.size(); ++index) {
      if (sources[index].is_video != videos) continue;
      const auto [first, last] = stems_of_source.equal_range(index);
      for (auto own = first; own != last; ++own) taken.erase(*own->second);
      const std::string& stem = entries_[index].stem = stems.first_free(
          wanted_stems[index], [&](const std::string& name) { return is_taken(taken, name, videos); });
      taken.insert(videos ? frame_stem(stem, 0) : stem);
      for (auto own = first; own != last; ++own) taken.insert(*own->second);
    }
  }
}

void PredictCrops::add_outputs(Outputs& outputs) const {
  std::set<fs::path> places;
  for (const std::string& name : class_folders_)
    places.insert(fs::weakly_canonical(fs::absolute(folder_ / name)));
  for (const Entry& entry : entries_) {
    for (const std::string& file : entry.earlier) places.insert(fs::weakly_canonical(fs::absolute(file)));
  }
  for (const Source& source : sources_) {
    std::error_code missing;
    for (fs::path place = fs::canonical(source.path, missing); place.has_filename();
         place = place.parent_path()) {
      if (places.contains(place))
        throw InputError("{}: is an input, and lies where crops are written; give --crops another folder",
                         source.path);
    }
  }
  outputs.add("--crops", folder_ / ".frcnn", OutputKind::kDrawing);  // shows that the folder can be made
}

void PredictCrops::add(const Picture& picture, const cv::Mat& rgb, const std::vector<Detection>& detections) {
  Entry& entry = entries_[picture.source];
  const std::string stem = picture.number ? frame_stem(entry.stem, *picture.number) : entry.stem;
  std::vector<std::pair<std::string, const Detection*>> crops;
  Outputs replaced;
  for (int number = 0; const Detection& found : detections) {
    const std::string name = fmt::format("{}/{}_{}.jpg", class_folders_[found.label], stem, ++number);
    if ((pixels_touched(found.box) & cv::Rect({}, rgb.size())).empty()) continue;
    crops.emplace_back(name, &found);
    std::error_code missing;
    if (fs::exists(fs::symlink_status(folder_ / name, missing)))
      replaced.add("--crops", folder_ / name, OutputKind::kDrawing);
  }
  replaced.check();
  for (const std::string& file : std::exchange(entry.earlier, {})) {
    std::error_code error;
    fs::remove(file, error);
    if (error) throw RunError("{}: cannot be removed: {}", file, error.message());
  }
  if (crops.empty()) return;
  if (entry.identity.empty()) {
    const Identity source = identity_of(sources_[picture.source].path);
    entry.identity = source.by_path + " " + source.by_contents;
  }
  for (const auto& [name, found] : crops) {
    write_image(folder_ / name, cut_out(rgb, *found), digest_of(place_of_crop(name)) + " " + entry.identity);
  }
  count_ += crops.size();
}

}  // namespace frcnn
