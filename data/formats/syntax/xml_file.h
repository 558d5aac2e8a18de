#pragma once

#include <pugixml.hpp>

#include <cstdint>
#include <string>
#include <string_view>

#include "data/formats/syntax/text_file.h"

namespace frcnn {

// A parsed XML file. Entities other than the predefined ones are never expanded.
class XmlFile {
 public:
  // InputError naming the file and line if it is malformed or past the limits.
  XmlFile(std::string path, uint64_t max_bytes, TextFiles& texts);

  pugi::xml_node root() const { return document_.document_element(); }

  // "line N", for a message. It is quick when the nodes come in the file's order.
  std::string where(pugi::xml_node node);

  // `text` of `node` as a number, with a decimal point or comma; NaN if it is blank.
  double number(std::string_view text, pugi::xml_node node);

  // `text` of `node` as yes or no; no if it is blank.
  bool flag(std::string_view text, pugi::xml_node node);

 private:
  size_t line_at(ptrdiff_t offset);

  std::string path_;
  std::string text_;
  pugi::xml_document document_;
  size_t counted_ = 0;  // `line_` is the line of this offset.
  size_t line_ = 1;
};

// An element's name in lower case, without its namespace; empty for other nodes.
std::string tag_of(pugi::xml_node node);

// The first child called `name`, in any letter case and namespace.
pugi::xml_node child_named(pugi::xml_node node, std::string_view name);
bool is_named(pugi::xml_node node, std::string_view name);

// The trimmed text of that child, or empty.
std::string_view child_text(pugi::xml_node node, std::string_view name);

}  // namespace frcnn
