#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <unordered_map>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/formats/text_file.h"
#include "detection/eval/results.h"

namespace frcnn {
namespace {

namespace json = simdjson::ondemand;

// A fault of one entry, to which the reader adds the file and the position.
struct BadEntry : InputError {
  using InputError::InputError;
};

struct Entry {
  std::optional<std::string> image_id;
  std::optional<std::string> category_id;
  std::optional<std::array<double, 4>> bbox;
  std::optional<double> score;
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

Entry read_entry(json::value value) {
  if (value.type().value() != json::json_type::object) {
    throw BadEntry("it is not an object with image_id, category_id, bbox and score");
  }
  Entry entry;
  for (auto field : value.get_object()) {
    const std::string_view key = field.unescaped_key();
    if (key == "image_id") entry.image_id = read_id(field.value(), key);
    if (key == "category_id") entry.category_id = read_id(field.value(), key);
    if (key == "bbox") entry.bbox = read_bbox(field.value());
    if (key == "score") entry.score = read_number(field.value(), key);
  }
  if (!entry.image_id) throw BadEntry("it has no \"image_id\"");
  if (!entry.category_id) throw BadEntry("it has no \"category_id\"");
  if (!entry.bbox) throw BadEntry("it has no \"bbox\"");
  if (!entry.score) throw BadEntry("it has no \"score\"");
  return entry;
}

template <typename Item>
std::unordered_map<std::string, int> index_by_id(const std::vector<Item>& items) {
  std::unordered_map<std::string, int> indices;
  for (size_t index = 0; index < items.size(); ++index) indices.emplace(items[index].id.text, index);
  return indices;
}

// Sorts entries into the images of a split.
class Collector {
 public:
  Collector(const Split& split, const std::vector<ClassInfo>& classes)
      : split_name_(split.name),
        images_(index_by_id(split.images)),
        labels_(index_by_id(classes)),
        results_(split.images.size()) {}

  size_t entries() const { return kept_ + unlisted_; }

  void add(const Entry& entry) {
    const auto image = images_.find(*entry.image_id);
    if (image == images_.end()) {
      throw BadEntry("image {} is not in split '{}'; check --data and --split", *entry.image_id, split_name_);
    }
    const auto label = labels_.find(*entry.category_id);
    if (label == labels_.end()) {
      if (unlisted_ids_.size() < kIdsNamed) unlisted_ids_.insert(*entry.category_id);
      ++unlisted_;
      return;
    }
    const auto [x, y, width, height] = *entry.bbox;
    results_[image->second].push_back({x, y, width, height, *entry.score, label->second});
    ++kept_;
  }

  SplitResults finish(const std::string& file) {
    const std::string ids = join({unlisted_ids_.begin(), unlisted_ids_.end()}, ", ");
    if (unlisted_ > 0 && kept_ == 0) {
      throw InputError("{}: the dataset lists none of its category ids, such as {}; use the dataset's ids",
                       file, ids);
    }
    if (unlisted_ > 0) {
      log_warning(
          "{}: left out {} of {} detections, whose category ids the dataset does not list, such as {}", file,
          unlisted_, entries(), ids);
    }
    return std::move(results_);
  }

 private:
  static constexpr size_t kIdsNamed = 5;

  std::string split_name_;
  std::unordered_map<std::string, int> images_;
  std::unordered_map<std::string, int> labels_;
  SplitResults results_;
  std::set<std::string> unlisted_ids_;
  size_t kept_ = 0;
  size_t unlisted_ = 0;
};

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

}  // namespace

SplitResults read_results(const fs::path& file, const Split& split, const std::vector<ClassInfo>& classes) {
  std::string text = read_file(file, simdjson::SIMDJSON_MAXSIZE_BYTES);
  std::vector<Problem> problems;
  text = to_utf8(std::move(text), file.string(), problems);
  for (const Problem& problem : problems) log_warning("{}: {}", problem.file, problem.message);
  if (trim(text).empty()) throw InputError("{}: is empty; no detections are written as []", file.string());
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);

  Collector collector(split, classes);
  try {
    json::parser parser;
    json::document document = parser.iterate(text);
    const bool is_list = document.type().value() == json::json_type::array;
    for (auto entry : entries_of(document, file.string())) collector.add(read_entry(entry.value()));
    if (is_list && document.current_location().error() == simdjson::SUCCESS) {
      throw InputError("{}: goes on after its list of detections; merge them into one list", file.string());
    }
  } catch (const BadEntry& error) {
    throw InputError("{}: detection {}: {}", file.string(), collector.entries() + 1, error.what());
  } catch (const simdjson::simdjson_error& error) {
    const std::string place =
        collector.entries() > 0 ? fmt::format(" after detection {}", collector.entries()) : "";
    throw InputError("{}: is not valid JSON{}: {}", file.string(), place, error.what());
  }
  return collector.finish(file.string());
}

}  // namespace frcnn
