#include "data/formats/support/sniff.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/formats/readers/csv_columns.h"
#include "data/formats/readers/dota.h"
#include "data/formats/readers/yolo_labels.h"
#include "data/formats/syntax/text_file.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

bool has_key(std::string_view text, std::string_view key, char separator) {
  while (!text.empty()) {
    const std::string_view line = take_line(text);
    if (line.starts_with(key) && trim(line.substr(key.size())).starts_with(separator)) return true;
  }
  return false;
}

// A file with such a name counts even when it is broken, so that its split is not lost unseen.
bool names_a_split(const std::string& file) {
  const std::string stem = lower_case(stem_of(file));
  return stem.starts_with("instances") || stem.ends_with(".coco") || stem == "annotations" ||
         (!split_named(stem).empty() && words_of(stem).size() == 1);
}

bool has_json_key(std::string_view text, std::string_view quoted) {
  for (size_t at = text.find(quoted); at != text.npos; at = text.find(quoted, at + 1)) {
    if (trim(text.substr(at + quoted.size())).starts_with(':')) return true;
  }
  return false;
}

// The embedded image may come first, and fill the head.
bool is_labelme(std::string_view head) {
  return !head.starts_with('[') &&
         (has_json_key(head, "\"imagePath\"") || has_json_key(head, "\"imageData\"") ||
          (has_json_key(head, "\"shapes\"") && has_json_key(head, "\"points\"") &&
           has_json_key(head, "\"label\"")));
}

bool is_coco(const std::string& file, std::string_view head) {
  if (head.starts_with('[')) return false;
  if (contains(head, "\"annotations\"") || contains(head, "\"file_name\"") ||
      contains(head, "\"images\": [") || contains(head, "\"images\":[") ||
      contains(head, "\"supercategory\"")) {
    return true;
  }
  if (contains(head, "\"shapes\"") || is_labelme(head)) return false;
  return names_a_split(file) ||
         (contains(head, "\"categories\"") && (contains(head, "\"images\"") || head.size() > 32768));
}

bool starts_with_yolo_row(std::string_view head) {
  while (!head.empty()) {
    const std::vector<std::string> fields = row_fields(take_line(head));
    if (fields.empty()) continue;
    return fields.size() >= 5 && std::ranges::all_of(fields, [](const std::string& field) {
             return parse_double(field).has_value();
           });
  }
  return false;
}

// 0 unless every text file that is named like an image is empty.
size_t count_empty_labels(const std::vector<std::string>& files) {
  std::set<std::string_view> stems;
  for (const std::string& file : files) {
    if (is_image_name(file)) stems.insert(stem_of(file));
  }
  size_t count = 0;
  for (const std::string& file : files) {
    if (extension_of(file) != "txt" || !stems.contains(stem_of(file))) continue;
    if (!peek_text(file).empty()) return 0;
    ++count;
  }
  return count;
}

}  // namespace

bool is_ndjson_name(const std::string& file) {
  return extension_of(file) == "ndjson" || extension_of(file) == "jsonl";
}

bool is_table_name(const std::string& file) {
  return extension_of(file) == "csv" || extension_of(file) == "tsv";
}

Sniffed sniff(const std::string& file) {
  if (is_table_name(file)) {
    const std::string head = peek_text(file);
    return {!head.starts_with(kDetectionsHeader) && find_columns(head) ? DataFormat::kCsv
                                                                       : DataFormat::kAuto};
  }
  const std::string extension = extension_of(file);
  const bool is_yaml = extension == "yaml" || extension == "yml";
  if (!is_yaml && extension != "json" && extension != "xml" && extension != "txt" && extension != "data")
    return {};
  const std::string head = peek_text(file);
  if (extension == "json" && is_coco(file, head)) return {DataFormat::kCoco};
  if (extension == "json" && is_labelme(head)) return {DataFormat::kLabelme, true};
  if (extension == "xml" && (contains(head, "<annotations") || (head.empty() && names_a_split(file)))) {
    return {DataFormat::kCvat};
  }
  if (extension == "xml" && contains(head, "<annotation")) return {DataFormat::kVoc, true};
  if (extension == "txt" && starts_with_yolo_row(head)) return {DataFormat::kYolo, true};
  if (extension == "txt" && starts_as_dota(head)) return {DataFormat::kDota, true};
  if (extension == "data" && has_key(head, "names", '=')) return {DataFormat::kYolo};
  if (is_yaml && (has_key(head, "names", ':') || has_key(head, "nc", ':') || stem_of(file) == "data") &&
      !has_key(head, "backbone", ':')) {
    return {DataFormat::kYolo};
  }
  return {.is_empty = head.empty()};
}

std::string unsupported_contents(const std::vector<std::string>& files) {
  const size_t empty_labels = count_empty_labels(files);
  if (empty_labels > 0)
    return fmt::format(": all {} label files are empty, so the export has lost its boxes; export it again",
                       empty_labels);
  auto table = std::ranges::find_if(files, [](const std::string& file) {
    return is_table_name(file) && has_rows_like_boxes(peek_text(file));
  });
  if (table == files.end()) table = std::ranges::find_if(files, is_table_name);
  if (table != files.end() && peek_text(*table).starts_with(kDetectionsHeader))
    return fmt::format("; {} holds a model's detections; `frcnn predict --labels` writes labels",
                       name_of(*table));
  if (table != files.end())
    return fmt::format("; {}: {}", name_of(*table), lack_of_columns(peek_text(*table)));
  for (const std::string& file : files) {
    const std::string extension = extension_of(file);
    const std::string name(name_of(file));
    if (extension == "zip" || extension == "tar" || extension == "gz") return "; unpack " + name + " first";
    if (is_ndjson_name(file)) return "; " + name + " " + kNdjsonAdvice;
    if (extension == "txt" && peek_text(file).starts_with(kObbHeader)) return "; " + name + " " + kObbAdvice;
    if ((extension == "xml" || extension == "json") && peek_text(file).empty())
      return "; " + name + " is empty";
    if (extension == "xml") return "; " + name + " is XML of another kind";
    if (extension == "xlsx" || extension == "xls" || extension == "ods") return "; save " + name + " as CSV";
    if (extension == "tfrecord" || extension == "json")
      return "; " + name + " has another format, so export the labels again";
  }
  return std::ranges::any_of(files, is_image_name) ? ", only images; give the folder that holds both" : "";
}

}  // namespace frcnn
