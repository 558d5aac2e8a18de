#include "data/formats/shape_fields.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "common/text.h"
#include "data/formats/text_file.h"

namespace frcnn {
namespace {

// In lower case, without blanks, hyphens and underscores.
constexpr auto kHarmless = std::to_array<std::string_view>(
    {// Pascal VOC, labelImg and its forks, LabelMe
     "pose", "truncated", "occluded", "part", "parts", "actions", "point", "type", "extra", "id", "verified",
     "date", "polygon", "segm", "robndbox", "attributes",
     // CVAT and Datumaro
     "source", "zorder", "groupid", "group", "trackid", "keyframe", "frame", "rle",
     // COCO, Label Studio, FiftyOne, SAHI, COCO Annotator, Objects365, CrowdHuman
     "segmentation", "keypoints", "numkeypoints", "score", "confidence", "annotator", "categoryname",
     "supercategory", "instanceid", "videoid", "frameid", "isbbox", "color", "metadata", "creator", "isfake",
     "isreflected", "area", "imageid", "isoccluded", "istruncated", "isdepiction", "isinside", "visbbox",
     "bboxvis"});

struct Flag {
  std::string_view name;
  bool ShapeFields::* field;
};

constexpr auto kFlags = std::to_array<Flag>({{"iscrowd", &ShapeFields::crowd},
                                             {"isgroupof", &ShapeFields::crowd},
                                             {"ignore", &ShapeFields::ignore},
                                             {"ignored", &ShapeFields::ignore},
                                             {"difficult", &ShapeFields::difficult},
                                             {"deleted", &ShapeFields::deleted}});

std::string plain(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return letters;
}

std::optional<double> parse_number(std::string_view value) {
  std::string digits(trim(value));
  std::ranges::replace(digits, ',', '.');
  const std::optional<double> number = digits.empty() ? 0 : parse_double(digits);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<bool> parse_flag(std::string_view value) {
  const std::string word = lower_case(trim(value));
  if (word == "true" || word == "yes") return true;
  if (word == "false" || word == "no" || word == "unspecified" || word == "none") return false;
  const std::optional<double> number = parse_number(word);
  return number ? std::optional(*number != 0) : std::nullopt;
}

}  // namespace

bool is_known_field(std::string_view name) {
  const std::string key = plain(name);
  return std::ranges::count(kHarmless, key) > 0 || std::ranges::count(kFlags, key, &Flag::name) > 0;
}

void count_unused(std::string_view name, UnusedFields& unused) {
  constexpr size_t kMostNames = 200;
  auto entry = unused.find(name);
  if (entry == unused.end()) {
    const bool is_harmless = std::ranges::count(kHarmless, plain(name)) > 0;
    entry = unused.size() < kMostNames ? unused.emplace(excerpt(name), UnusedField{0, is_harmless}).first
                                       : unused.emplace("...", UnusedField()).first;
  }
  ++entry->second.shapes;
}

void ShapeFields::read(std::string_view name, std::string_view value, UnusedFields& unused) {
  const std::string key = plain(name);
  if (const auto* flag = std::ranges::find(kFlags, key, &Flag::name); flag != kFlags.end()) {
    if (const std::optional<bool> is_set = parse_flag(value)) {
      this->*flag->field |= *is_set;
      return;
    }
  } else if (key == "rotation" && parse_number(value)) {
    degrees = parse_number(value).value_or(0);
    return;
  } else if ((key == "angle" || key == "theta") && parse_number(value).value_or(0) != 0) {
    doubtful = name;
  }
  count_unused(name, unused);
}

}  // namespace frcnn
