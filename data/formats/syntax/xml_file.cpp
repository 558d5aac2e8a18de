#include "data/formats/syntax/xml_file.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "data/files/limits.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {
namespace {

// Counted on the text, before the parser has spent memory on a tree.
void check_limits(std::string_view text, const std::string& path) {
  int depth = 0;
  bool in_image = false;  // CVAT's element, whose children are its shapes
  size_t shapes = 0;
  for (size_t at = text.find('<'); at != std::string_view::npos; at = text.find('<', at)) {
    const std::string_view tag = text.substr(at + 1);
    at = text.find(tag.starts_with("!--") ? "-->" : (tag.starts_with("![CDATA[") ? "]]>" : ">"), at);
    if (at == std::string_view::npos) break;
    if (tag.starts_with('!') || tag.starts_with('?')) continue;
    if (tag.starts_with('/')) {
      --depth;
      continue;
    }
    if (depth == 1) {
      in_image = tag.starts_with("image");
      shapes = 0;
    }
    if (depth == 2 && in_image && ++shapes > kMaxBoxesPerImage) {
      throw InputError("{}: is past the limit of {} boxes an image", path, kMaxBoxesPerImage);
    }
    if (text[at - 1] != '/' && ++depth > kMaxNesting) {
      throw InputError("{}: is nested past the limit of {} levels", path, kMaxNesting);
    }
  }
}

// "1,234" could be a thousand and more.
bool has_decimal_comma(std::string_view text) {
  const size_t comma = text.find(',');
  return comma != std::string_view::npos && (text.size() - comma != 4 || text.starts_with("0,"));
}

}  // namespace

XmlFile::XmlFile(std::string path, uint64_t max_bytes, TextFiles& texts)
    : path_(std::move(path)), text_(texts.read_xml(path_, max_bytes)) {
  if (trim(text_).empty()) throw InputError("{}: is empty", path_);
  check_limits(text_, path_);
  const pugi::xml_parse_result result = document_.load_buffer(
      text_.data(), text_.size(), pugi::parse_default | pugi::parse_embed_pcdata, pugi::encoding_utf8);
  if (!result) {
    throw InputError("{}: line {}: is not valid XML: {}", path_, line_at(result.offset),
                     result.description());
  }
}

size_t XmlFile::line_at(ptrdiff_t offset) {
  const size_t end = std::clamp<ptrdiff_t>(offset, 0, std::ssize(text_));
  if (end < counted_) {
    counted_ = 0;
    line_ = 1;
  }
  line_ += std::count(text_.data() + counted_, text_.data() + end, '\n');
  counted_ = end;
  return line_;
}

std::string XmlFile::where(pugi::xml_node node) {
  return fmt::format("line {}", line_at(node.offset_debug()));
}

double XmlFile::number(std::string_view text, pugi::xml_node node) {
  std::string digits(trim(text));
  if (digits.empty()) return NAN;
  if (has_decimal_comma(digits)) std::ranges::replace(digits, ',', '.');
  if (const auto value = parse_double(digits)) return *value;
  throw InputError("{}: {}: '{}' is not a plain number; write it like 1234.5", path_, where(node),
                   excerpt(text));
}

bool XmlFile::flag(std::string_view text, pugi::xml_node node) {
  const std::string word = lower_case(trim(text));
  if (word == "true" || word == "yes") return true;
  if (word.empty() || word == "false" || word == "no" || word == "unspecified") return false;
  return number(word, node) != 0;
}

std::string tag_of(pugi::xml_node node) {
  const std::string_view tag = node.name();
  return lower_case(tag.substr(tag.find(':') + 1));
}

bool is_named(pugi::xml_node node, std::string_view name) { return tag_of(node) == name; }

pugi::xml_node child_named(pugi::xml_node node, std::string_view name) {
  return node.find_child([&](pugi::xml_node child) { return is_named(child, name); });
}

std::string_view child_text(pugi::xml_node node, std::string_view name) {
  return trim(child_named(node, name).text().get());
}

}  // namespace frcnn
