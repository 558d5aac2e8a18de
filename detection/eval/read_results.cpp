#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "common/encoding.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/corners.h"
#include "data/formats/support/bounds.h"
#include "data/formats/syntax/coco_mask.h"
#include "detection/eval/results_file.h"

namespace frcnn {
namespace {

// A fault of one entry, to which the reader adds the file and the position.
struct BadEntry : InputError {
  using InputError::InputError;
};

struct Entry {
  ResultsFile::Reference image;
  ResultsFile::Reference category;
  std::optional<std::array<double, 4>> bbox;
  std::optional<double> score;
  bool has_mask = false;
  CocoMask mask;               // only where masks or rotated boxes are scored
  std::vector<double> points;  // its keypoints or its corners, where those are
};

std::string_view token(json::value& value) {
  constexpr size_t kLongest = 40;
  return trim(value.raw_json_token()).substr(0, kLongest);
}

// Ids that went through a float array are written as 7.0.
std::string_view without_zero_fraction(std::string_view number) {
  const size_t point = number.find('.');
  return point != number.npos && number.find_first_not_of('0', point + 1) == number.npos
             ? number.substr(0, point)
             : number;
}

std::string read_id(json::value value, std::string_view key) {
  const json::json_type type = value.type();
  if (type == json::json_type::string) return std::string(value.get_string().value());
  if (type != json::json_type::number) {
    throw BadEntry("\"{}\" is {}, where a number or a string is needed", key, token(value));
  }
  return std::string(without_zero_fraction(trim(value.raw_json_token())));
}

std::string read_name(json::value value) {
  std::string_view name;
  return value.get_string().get(name) == simdjson::SUCCESS ? std::string(trim(name)) : "";
}

double read_number(json::value value, std::string_view key) {
  double number = 0;
  if (value.get_double().get(number) == simdjson::SUCCESS) return number;
  const std::string_view written = token(value);
  if (std::string_view text; value.get_string().get(text) == simdjson::SUCCESS) {
    if (const auto parsed = parse_double(text); parsed && std::isfinite(*parsed)) return *parsed;
  }
  throw BadEntry("\"{}\" holds {}, where a finite number is needed", key, written);
}

std::array<double, 4> read_bbox(json::value value) {
  std::array<double, 4> bbox{};
  size_t count = 0;
  if (json::array numbers; value.get_array().get(numbers) == simdjson::SUCCESS) {
    for (auto number : numbers) {
      if (count < bbox.size()) bbox[count] = read_number(number.value(), "bbox");
      ++count;
    }
  }
  if (count != bbox.size()) throw BadEntry("\"bbox\" is not the four numbers [x, y, width, height]");
  if (bbox[2] < 0 || bbox[3] < 0) {
    throw BadEntry("\"bbox\" has the negative size {} x {}; it must be [x, y, width, height]", bbox[2],
                   bbox[3]);
  }
  return bbox;
}

// Of a list, or a list of lists.
void append_points(json::value value, std::string_view key, std::vector<double>& numbers, int depth = 0) {
  if (value.type().value() != json::json_type::array || depth == 2)
    return numbers.push_back(read_number(value, key));
  for (auto item : value.get_array()) append_points(item.value(), key, numbers, depth + 1);
}

Entry read_entry(json::value value, Measure measure) {
  if (value.type().value() != json::json_type::object) {
    throw BadEntry("it is not an object with image_id, category_id, bbox and score");
  }
  Entry entry;
  std::string mode;
  for (auto field : value.get_object()) {
    const std::string_view key = field.unescaped_key();
    if (key == "image_id") entry.image.id = read_id(field.value(), key);
    if (key == "file_name") entry.image.name = read_name(field.value());
    if (key == "category_id") entry.category.id = read_id(field.value(), key);
    if (key == "category_name") entry.category.name = read_name(field.value());
    if (key == "bbox") entry.bbox = read_bbox(field.value());
    if (key == "segmentation") {
      const bool is_needed = measure == Measure::kMasks || measure == Measure::kRotated;
      if (is_needed) entry.mask = read_coco_mask(field.value());
      entry.has_mask = is_needed ? entry.mask.is_given() : is_coco_mask(field.value());
    }
    // Ultralytics calls the corners `poly`.
    if (measure == Measure::kRotated ? key == "corners" || key == "poly"
                                     : measure == Measure::kKeypoints && key == "keypoints")
      append_points(field.value(), key, entry.points);
    if (is_box_mode_key(key)) mode = plain_box_mode(field.value().value().raw_json_token());
    if (key == "score") entry.score = read_number(field.value(), key);
  }
  if (entry.image.id.empty() && entry.image.name.empty()) throw BadEntry("it has no \"image_id\"");
  if (entry.category.id.empty() && entry.category.name.empty()) throw BadEntry("it has no \"category_id\"");
  if (measure == Measure::kMasks && !entry.has_mask) throw BadEntry("it has no \"segmentation\"");
  if (measure == Measure::kBoxes && !entry.bbox)
    throw BadEntry("it has no \"bbox\"{}", entry.has_mask ? "; --iou masks scores its mask" : "");
  if (measure == Measure::kKeypoints && (entry.points.empty() || entry.points.size() % 3 != 0))
    throw BadEntry("it has no \"keypoints\" with x, y and a third number for each");
  if (measure == Measure::kRotated && entry.points.size() != 8 &&
      (!entry.points.empty() || (!entry.has_mask && !entry.bbox)))
    throw BadEntry("it has no \"corners\" with four points, nor a \"segmentation\" or a \"bbox\"");
  if (!entry.score) throw BadEntry("it has no \"score\"");
  if (!entry.bbox) return entry;
  auto& [x, y, width, height] = *entry.bbox;
  if (mode == "xyxy" && width >= x && height >= y) {
    width -= x;
    height -= y;
  } else if (!mode.empty() && mode != "xywh") {
    throw BadEntry("its \"bbox\" is given as '{:.40}'; it must be [x, y, width, height]", mode);
  }
  return entry;
}

// As in pycocotools, a result without a box gets that of all its points.
void add_points(Result& result, const Entry& entry, Measure measure) {
  Shape shape;
  std::vector<Point> points;
  const size_t step = measure == Measure::kKeypoints ? 3 : 2;
  for (size_t at = 0; at < entry.points.size(); at += step) {
    points.push_back({entry.points[at], entry.points[at + 1]});
    if (step == 3) shape.keypoints.push_back({points.back(), static_cast<float>(entry.points[at + 2])});
  }
  if (points.empty() && result.shape) points = hull_of_mask(*result.shape);
  if (points.empty()) return;
  const auto [x1, y1, x2, y2] = bounds_of(points);
  if (std::max({-x1, -y1, x2, y2}) > kFarthestCorner) throw BadEntry("it has a point that lies in no image");
  if (measure == Measure::kRotated) shape.corners = corners_of(smallest_rectangle(points));
  result.shape = shared_shape(std::move(shape));
  if (!result.has_box) result = {x1, y1, x2 - x1, y2 - y1, result.score, 0, result.shape, false};
}

// `number` counts the entries from 1.
Result result_of(const Entry& entry, size_t number) {
  auto [x, y, width, height] = entry.bbox.value_or(std::array<double, 4>());
  Result result{x, y, width, height, *entry.score, 0, nullptr, entry.bbox.has_value()};
  if (!entry.mask.is_given()) return result;
  try {
    Segmentation mask = entry.mask.checked();
    mask.id = std::to_string(number);
    if (!result.has_box) {
      const PixelBox bounds = mask.polygons.empty() ? mask.runs.bounds() : mask.pixels().bounds();
      result.x = bounds.x1;
      result.y = bounds.y1;
      result.width = bounds.width();
      result.height = bounds.height();
    }
    result.shape = with_mask(nullptr, std::move(mask));
  } catch (const InputError& error) {
    throw BadEntry("{}", error.what());
  }
  return result;
}

// Numbers the file's images, or its categories, in the order in which they first appear.
int index_of(ResultsFile::Reference reference, std::vector<ResultsFile::Reference>& all,
             std::unordered_map<std::string, int>& indices) {
  // Most files go image by image.
  if (!all.empty() && all.back().id == reference.id && all.back().name == reference.name)
    return static_cast<int>(all.size()) - 1;
  const std::string key = reference.name.empty() ? reference.id : reference.id + '\n' + reference.name;
  const auto [entry, is_new] = indices.try_emplace(key, all.size());
  if (is_new) all.push_back(std::move(reference));
  return entry->second;
}

// Counts the valid ones in `count`.
void read_detections(json::array entries, Measure measure, ResultsFile& written, size_t& count) {
  std::unordered_map<std::string, int> image_indices, category_indices;
  for (auto value : entries) {
    Entry entry = read_entry(value.value(), measure);
    Result result = result_of(entry, count + 1);
    if (measure == Measure::kKeypoints || measure == Measure::kRotated) add_points(result, entry, measure);
    entry.image.first_detection = entry.category.first_detection = ++count;
    const int image = index_of(std::move(entry.image), written.images, image_indices);
    result.label = index_of(std::move(entry.category), written.categories, category_indices);
    written.by_image.resize(written.images.size());
    written.by_image[image].push_back(std::move(result));
  }
}

// A whole COCO file names its images and categories in lists of their own.
void read_names(json::document& document, const char* list, std::string_view key,
                std::vector<ResultsFile::Reference>& references) {
  document.rewind();
  json::array entries;
  if (document[list].get_array().get(entries) != simdjson::SUCCESS) return;
  std::unordered_map<std::string, std::string> names;
  for (json::value entry : entries) {
    if (entry.type().value() != json::json_type::object) return;
    ResultsFile::Reference listed;
    for (json::field field : entry.get_object()) {
      if (field.key() == "id") listed.id = read_id(field.value(), "id");
      if (field.key() == key) listed.name = read_name(field.value());
    }
    names[listed.id] = listed.name;
  }
  for (ResultsFile::Reference& reference : references) {
    if (reference.name.empty()) reference.name = names[reference.id];
  }
}

// Some tools write their detections as the annotations of a whole COCO file.
json::array entries_of(json::document& document, const std::string& file) {
  const bool is_object = document.type().value() == json::json_type::object;
  auto entries = is_object ? document["annotations"].get_array() : document.get_array();
  if (entries.error() == simdjson::INCORRECT_TYPE || entries.error() == simdjson::NO_SUCH_FIELD) {
    throw InputError(
        "{}: is not COCO results: a JSON list of objects with image_id, category_id, bbox and score", file);
  }
  return entries.value();
}

// A file too long to decode has to be UTF-8 already.
std::string read_json_text(const fs::path& file) {
  std::string bytes = read_file(file, simdjson::SIMDJSON_MAXSIZE_BYTES);
  if (bytes.size() > kMaxDecodedBytes) return bytes;
  Text text = decode_text(bytes, file);
  if (text.is_guess) log_warning("{}: is not UTF-8; read as Windows-1252", file.string());
  return std::move(text.utf8);
}

}  // namespace

ResultsFile read_results_file(const fs::path& file, Measure measure) {
  std::string text = read_json_text(file);
  if (trim(text).empty()) throw InputError("{}: is empty; no detections are written as []", file.string());
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);

  ResultsFile written{.file = file};
  size_t count = 0;
  try {
    json::parser parser;
    json::document document = parser.iterate(text);
    const bool is_list = document.type().value() == json::json_type::array;
    read_detections(entries_of(document, file.string()), measure, written, count);
    if (!is_list) {
      read_names(document, "images", "file_name", written.images);
      read_names(document, "categories", "name", written.categories);
    } else if (document.current_location().error() == simdjson::SUCCESS) {
      throw InputError("{}: goes on after its list of detections; merge them into one list", file.string());
    }
  } catch (const BadEntry& error) {
    throw InputError("{}: detection {}: {}", file.string(), count + 1, error.what());
  } catch (const simdjson::simdjson_error& error) {
    const std::string place = count > 0 ? fmt::format(" after detection {}", count) : "";
    throw InputError("{}: is not valid JSON{}: {}", file.string(), place, error.what());
  }
  return written;
}

}  // namespace frcnn
