#include "data/formats/coco_entries.h"

#include <simdjson.h>

#include <cmath>
#include <map>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/draft.h"
#include "data/formats/json_stream.h"
#include "data/formats/text_file.h"

namespace frcnn {
namespace {

namespace json = simdjson::ondemand;

// A string's contents, or any other scalar as written: that keeps long ids whole, and lets Python's NaN in.
struct Scalar {
  std::string_view text;  // empty for null
  bool quoted = false;
};

Scalar scalar(json::value value, std::string_view key) {
  const std::string_view token = trim(value.raw_json_token());
  if (token.starts_with('"')) return {value.get_string().value(), true};
  if (token.starts_with('[') || token.starts_with('{'))
    throw InputError("'{}' should be a single value", key);
  return {token == "null" ? std::string_view() : token};
}

double number(json::value value, std::string_view key) {
  const std::string_view text = scalar(value, key).text;
  if (text.empty()) return NAN;
  if (const auto parsed = parse_double(text)) return *parsed;
  throw InputError("'{}' has '{}', which is not a number", key, excerpt(text));
}

bool flag(json::value value, std::string_view key) {
  const std::string text = lower_case(trim(scalar(value, key).text));
  if (text.empty() || text == "0" || text == "false") return false;
  if (text == "true" || parse_double(text) == 1.0) return true;
  if (parse_double(text) == 0.0) return false;
  throw InputError("'{}' has '{}', where 0 or 1 should stand", key, excerpt(text));
}

Id identifier(json::value value, std::string_view key) {
  auto [text, quoted] = scalar(value, key);
  if (quoted || text.empty()) return {std::string(trim(text)), false};
  if (text.ends_with(".0")) text.remove_suffix(2);  // as pandas writes whole numbers
  const std::string_view digits = text.substr(text.starts_with('-') ? 1 : 0);
  const bool is_plain = !digits.empty() && digits.find_first_not_of("0123456789") == std::string_view::npos &&
                        (digits == "0" || digits[0] != '0');
  if (is_plain) return {std::string(text)};
  const auto parsed = parse_double(text);
  if (!parsed || !std::isfinite(*parsed))
    throw InputError("'{}' has '{}', which is no id", key, excerpt(text));
  return {fmt::format("{}", *parsed)};
}

// Appends the numbers of a list, or of a list of lists. Anything else holds none.
void append_numbers(json::value value, std::string_view key, std::vector<double>& numbers) {
  if (!value.raw_json_token().starts_with('[')) return;
  for (json::value item : value.get_array()) {
    if (item.raw_json_token().starts_with('[')) {
      append_numbers(item, key, numbers);
    } else {
      numbers.push_back(number(item, key));
    }
  }
}

CocoImage parse_image(json::object entry) {
  CocoImage image;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") image.id = identifier(field.value(), key);
    if (key == "width") image.size.width = annotated_side(number(field.value(), key));
    if (key == "height") image.size.height = annotated_side(number(field.value(), key));
    if (key == "file_name" || ((key == "filename" || key == "coco_url") && image.file_name.empty())) {
      image.file_name = trim(scalar(field.value(), key).text);
    }
  }
  if (image.id.text.empty()) throw InputError("it has no 'id'");
  return image;
}

CocoCategory parse_category(json::object entry) {
  CocoCategory category;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") category.id = identifier(field.value(), key);
    if (key == "name") category.name = trim(scalar(field.value(), key).text);
    if (key == "supercategory" && field.value().raw_json_token().starts_with('"')) {
      category.supercategory = trim(scalar(field.value(), key).text);
    }
  }
  if (category.id.text.empty()) throw InputError("it has no 'id'");

  return category;
}

Object polygon_bounds(json::object& entry, std::vector<double>& numbers) {
  entry.reset().value();
  for (json::field field : entry) {
    if (field.key() == "segmentation") append_numbers(field.value(), "segmentation", numbers);
  }
  return bounding_box(numbers);
}

// `numbers` is scratch space.
CocoAnnotation parse_annotation(json::object entry, std::vector<double>& numbers) {
  CocoAnnotation annotation;
  double area = NAN;
  bool crowd = false;
  bool difficult = false;
  numbers.clear();
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") annotation.id.text = trim(field.value().raw_json_token());
    if (key == "image_id") annotation.image_id = identifier(field.value(), key);
    if (key == "category_id") annotation.category_id = identifier(field.value(), key);
    if (key == "bbox") append_numbers(field.value(), key, numbers);
    if (key == "area") area = number(field.value(), key);
    if (key == "iscrowd") crowd = flag(field.value(), key);
    if (key == "difficult") difficult = flag(field.value(), key);
  }
  if (annotation.image_id.text.empty()) throw InputError("it has no 'image_id'");
  if (annotation.category_id.text.empty()) throw InputError("it has no 'category_id'");
  if (!numbers.empty() && numbers.size() != 4) {
    throw InputError("'bbox' has {} numbers, where x, y, width and height should stand", numbers.size());
  }
  annotation.from_polygon = numbers.empty();
  Object& object = annotation.object;
  object = numbers.empty() ? polygon_bounds(entry, numbers)
                           : Object{numbers[0], numbers[1], numbers[2], numbers[3]};
  object.area = std::isfinite(area) && area >= 0 ? area : object.width * object.height;
  object.difficult = difficult;
  object.crowd = crowd && !difficult;  // Writers mark difficult objects as crowds too, for pycocotools' sake.
  return annotation;
}

}  // namespace

void visit_coco_entries(const std::string& path, std::vector<Problem>& problems, const CocoVisitor& visitor) {
  json::parser parser;
  std::vector<double> numbers;
  std::map<std::string, size_t> counts;
  std::vector<Problem> encodings;
  stream_json_arrays(path, problems, [&](const std::string& key, std::string& entries) {
    if (key != "images" && key != "annotations" && key != "categories") return;
    size_t& count = counts[key];
    if (!simdjson::validate_utf8(entries.data(), entries.size())) entries = to_utf8(entries, path, encodings);
    entries.reserve(entries.size() + simdjson::SIMDJSON_PADDING);
    const auto parsed = [&](const auto& parse) {
      try {
        return parse();
      } catch (const InputError& error) {
        throw InputError("{}: entry {} of '{}': {}", path, count + 1, key, error.what());
      }
    };
    try {
      json::document document = parser.iterate(entries.data(), entries.size(), entries.capacity());
      for (const json::object entry : document.get_array()) {
        if (key == "annotations") {
          visitor.annotation(parsed([&] { return parse_annotation(entry, numbers); }));
        } else if (key == "images") {
          visitor.image(parsed([&] { return parse_image(entry); }));
        } else {
          visitor.category(parsed([&] { return parse_category(entry); }));
        }
        ++count;
      }
    } catch (const simdjson::simdjson_error& error) {
      throw InputError("{}: is not valid COCO JSON from entry {} of '{}' on: {}", path, count + 1, key,
                       error.what());
    }
  });
  if (!encodings.empty()) problems.push_back(encodings.front());
  if (!counts.contains("images"))
    throw InputError("{}: has no list 'images', so it is not a COCO dataset", path);
  if (!counts.contains("annotations")) {
    problems.push_back({path, "no_annotations", "has no list 'annotations'; its images count as empty"});
  }
}

}  // namespace frcnn
