#include "data/formats/writers/label_journal.h"

#include <fcntl.h>
#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include "common/error.h"
#include "data/dataset/corners.h"
#include "data/dataset/run_lengths.h"
#include "data/files/digest.h"
#include "data/files/fold.h"
#include "data/files/limits.h"
#include "data/files/portable_names.h"
#include "data/formats/support/points.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

uint64_t digest_of(std::string_view text) { return Digest().add_text(text).value(); }

std::string text_of_name(const std::string& name) {
  std::string text;
  for (const char letter : name) text += letter == '%' ? "%25" : std::string(1, letter);
  return escaped_path(text);
}

// After a box's five values come its mask's runs or null, its keypoints and its corners, as far as it has
// any.
void append_shape(Json& box, const Shape& shape, ImageSize size) {
  box.push_back(shape.mask ? Json(run_lengths(shape.mask->runs, size)) : Json());
  std::vector<double> keypoints, corners;
  for (const auto& [at, visibility] : shape.keypoints)
    keypoints.insert(keypoints.end(), {at.x, at.y, visibility});
  for (const Point corner : shape.corners) corners.insert(corners.end(), {corner.x, corner.y});
  box.insert(box.end(), {Json(keypoints), Json(corners)});
}

SharedShape shape_of(const Json& box, ImageSize size) {
  const auto numbers = [&](size_t index) {
    return index < box.size() && !box[index].is_null() ? box[index].get<std::vector<double>>()
                                                       : std::vector<double>();
  };
  SharedShape points =
      shared_shape({.keypoints = keypoints_of(numbers(6)), .corners = points_of_pairs(numbers(7))});
  const std::vector<double> lengths = numbers(5);
  if (lengths.empty()) return points;
  return with_mask(points, {.image = size, .runs = mask_of_run_lengths(lengths, size)});
}

LabelJournal::Entry entry_of(const Json& line) {
  LabelJournal::Entry entry;
  entry.origin = line.at("origin");
  entry.image.path = without_percent_escapes(line.at("image").get<std::string>());
  entry.image.size = {line.at("height"), line.at("width")};
  for (const Json& box : line.at("boxes")) {
    entry.image.objects.push_back(
        {.x = box.at(0), .y = box.at(1), .width = box.at(2), .height = box.at(3), .label = box.at(4)});
    entry.image.objects.back().shape = shape_of(box, entry.image.size);
  }
  return entry;
}

}  // namespace

LabelJournal::LabelJournal(const fs::path& folder, std::string recipe)
    : path_(folder / kJournalName), recipe_(std::move(recipe)) {
  std::error_code missing;
  if (!fs::exists(path_, missing)) return;
  open("r+e");
  read();
}

void LabelJournal::fail(int error) const {
  throw RunError("{}: cannot be written: {}", path_.string(), std::generic_category().message(error));
}

void LabelJournal::open(const char* mode) {
  file_.reset(std::fopen(path_.c_str(), mode));
  const bool is_taken =
      file_ ? ::flock(fileno(file_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK : errno == EEXIST;
  if (is_taken) {
    throw InputError("{}: another `predict` is writing there; give --labels another folder",
                     path_.parent_path().string());
  }
  if (!file_) fail(errno);
}

void LabelJournal::read() {
  std::string text = read_file(path_, kMaxCocoBytes);
  text.resize(text.rfind('\n') + 1);
  size_ = std::ssize(text);
  std::string_view rest = text;
  try {
    if (!rest.empty() && Json::parse(take_line(rest)).at("recipe") != recipe_) {
      throw InputError(
          "{}: holds the unfinished labels of another model, --format or --min-score, which would be written "
          "over; repeat that command, or give --labels another folder",
          path_.parent_path().string());
    }
    while (!rest.empty()) {
      const Json line = Json::parse(take_line(rest));
      if (line.contains("image")) {
        entries_.push_back(entry_of(line));
      } else {
        versions_[line.at("file")].insert(line.at("digest").get<uint64_t>());
      }
    }
  } catch (const Json::exception&) {
    throw InputError("{}: is damaged, so its job cannot go on; give --labels another folder", path_.string());
  }
}

// A line that was cut has no end, and the next one is written over it.
void LabelJournal::append(const Json& line) {
  if (!file_) {
    fs::create_directories(path_.parent_path());
    open("wxe");
  }
  const std::string text =
      (size_ == 0 ? json_text({{"recipe", recipe_}}) + "\n" : "") + json_text(line) + "\n";
  const int descriptor = fileno(file_.get());
  for (off_t done = 0; done < std::ssize(text);) {
    const ssize_t count = ::pwrite(descriptor, text.data() + done, text.size() - done, size_ + done);
    if (count < 0) fail(errno);
    done += count;
  }
  if (::fdatasync(descriptor) != 0) fail(errno);
  size_ += std::ssize(text);
}

void LabelJournal::add(const ImageRecord& image, const std::string& origin) {
  constexpr off_t kLeastReserve = 1 << 16;
  Json boxes = Json::array();
  for (const Object& box : image.objects) {
    boxes.push_back({box.x, box.y, box.width, box.height, box.label});
    if (box.shape) append_shape(boxes.back(), *box.shape, image.size);
  }
  append({{"image", text_of_name(image.path)},
          {"origin", origin},
          {"width", image.size.width},
          {"height", image.size.height},
          {"boxes", std::move(boxes)}});
  // No format needs three times the bytes of these lines.
  if (4 * size_ < reserved_) return;
  reserved_ = 5 * size_ + kLeastReserve;
  if (::fallocate(fileno(file_.get()), FALLOC_FL_KEEP_SIZE, 0, reserved_) != 0 &&
      (errno == ENOSPC || errno == EDQUOT)) {
    fail(errno);
  }
}

void LabelJournal::add_version(const fs::path& file, std::string_view text) {
  if (has_version(file, text)) return;
  append({{"file", file.filename().string()}, {"digest", digest_of(text)}});
  versions_[file.filename()].insert(digest_of(text));
}

bool LabelJournal::has_version(const fs::path& file, std::string_view text) const {
  return has_version_of(file) && versions_.at(file.filename()).contains(digest_of(text));
}

void LabelJournal::free_reserve() {
  reserved_ = 0;
  if (::ftruncate(fileno(file_.get()), size_) != 0) fail(errno);
}

void LabelJournal::remove() { fs::remove(path_); }

}  // namespace frcnn
