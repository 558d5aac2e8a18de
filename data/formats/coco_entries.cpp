#include "data/formats/coco_entries.h"

#include <map>

#include "common/error.h"
#include "common/text.h"
#include "data/formats/coco_annotation.h"
#include "data/formats/json_stream.h"
#include "data/formats/shapes.h"

namespace frcnn {
namespace coco {
namespace {

std::vector<Id> identifiers(json::value value, std::string_view key) {
  std::vector<Id> ids;
  if (!is_list(value)) return ids;
  for (const json::value item : value.get_array()) ids.push_back(identifier(item, key));
  return ids;
}

CocoImage parse_image(json::object entry) {
  CocoImage image;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    if (key == "id") image.id = identifier(field.value(), key);
    if (key == "width") image.size.width = annotated_side(number(field.value(), key));
    if (key == "height") image.size.height = annotated_side(number(field.value(), key));
    if (key == "neg_category_ids") image.absent = identifiers(field.value(), key);
    if (key == "not_exhaustive_category_ids") image.incomplete = identifiers(field.value(), key);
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

// At the top of the file, or in its `info`.
std::string box_mode_in(const std::string& key, std::string_view text) {
  if (is_box_mode_key(key)) return plain_box_mode(text);
  const simdjson::padded_string padded(key == "info" ? text : "");
  simdjson::dom::parser parser;
  simdjson::dom::object info;
  if (parser.parse(padded).get(info) != simdjson::SUCCESS) return {};
  for (const auto [name, value] : info) {
    if (is_box_mode_key(name)) return plain_box_mode(simdjson::minify(value));
  }
  return {};
}

}  // namespace
}  // namespace coco

CocoWriter visit_coco_entries(const std::string& path, Draft& draft, const CocoVisitor& visitor) {
  namespace json = coco::json;
  json::parser parser;
  CocoWriter writer;
  coco::AnnotationParser annotations(writer, draft.unused_fields);
  std::map<std::string, size_t> counts;
  const auto read_info = [&](const std::string& key, std::string_view text) {
    const std::string mode = coco::box_mode_in(key, text);
    if (!mode.empty() && mode != "xywh" && counts.contains("annotations")) {
      throw InputError("{}: its bbox_format or bbox_mode, '{}', follows 'annotations'; move it before them",
                       path, excerpt(mode));
    }
    if (!mode.empty()) writer.box_mode = mode;
    if (key != "info") return;
    writer.is_label_studio = text.find("\"Label Studio\"") != text.npos;
    writer.is_detectron2 = text.find("for Detectron2") != text.npos;
  };
  stream_json_arrays(path, draft.texts, read_info, [&](const std::string& key, std::string& entries) {
    if (key != "images" && key != "annotations" && key != "categories") return;
    size_t& count = counts[key];
    if (!simdjson::validate_utf8(entries.data(), entries.size())) entries = draft.texts.decode(entries, path);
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
          visitor.annotation(parsed([&] { return annotations.parse(entry); }));
        } else if (key == "images") {
          visitor.image(parsed([&] { return coco::parse_image(entry); }));
        } else {
          visitor.category(parsed([&] { return coco::parse_category(entry); }));
        }
        ++count;
      }
    } catch (const simdjson::simdjson_error& error) {
      throw InputError("{}: is not valid COCO JSON from entry {} of '{}' on: {}", path, count + 1, key,
                       error.what());
    }
  });
  if (!counts.contains("images"))
    throw InputError("{}: has no list 'images', so it is not a COCO dataset", path);
  if (!counts.contains("annotations")) {
    draft.note(path, "no_annotations", "has no list 'annotations'; its images count as empty");
  }
  return writer;
}

}  // namespace frcnn
