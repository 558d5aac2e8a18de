#include "data/formats/syntax/text_file.h"

#include <pugixml.hpp>

#include <algorithm>
#include <fstream>
#include <utility>

#include "common/encoding.h"
#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/listing.h"

namespace frcnn {
namespace {

std::string with_plain_blanks(std::string text) {
  size_t kept = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\xc2' && text[at + 1] == '\xa0') {
      text[kept++] = ' ';
      ++at;
    } else if (text[at] != '\r') {
      text[kept++] = text[at];
    } else if (text[at + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
  return text;
}

std::string declared_encoding(std::string_view xml) {
  const std::string_view first_tag = xml.substr(0, xml.find('>') + 1);
  pugi::xml_document head;
  head.load_buffer(first_tag.data(), first_tag.size(), pugi::parse_declaration | pugi::parse_fragment,
                   pugi::encoding_utf8);
  return lower_case(head.child("xml").attribute("encoding").value());
}

}  // namespace

std::string TextFiles::decode(std::string_view bytes, const std::string& path) {
  Text text = decode_text(bytes, path, encoding_);
  if (text.is_guess && std::exchange(last_guessed_, path) != path) {
    problems_.push_back(
        {path, "guessed_encoding",
         "is not UTF-8; read as Windows-1252. If that is wrong, save it as UTF-8, or name its code page, as "
         "in data.encoding=gbk"});
  }
  if (has_encoding() && !bytes.ends_with(text.utf8) && !is_utf16(bytes) && is_utf8(bytes)) {
    problems_.push_back({path, "guessed_encoding",
                         "is valid UTF-8 too, but is read as data.encoding says; if it is UTF-8, save it "
                         "with a byte-order mark"});
  }
  return std::move(text.utf8);
}

std::string TextFiles::read(const std::string& path, uint64_t max_bytes) {
  note_opened(path);
  return with_plain_blanks(decode(read_file(path, max_bytes), path));
}

std::string TextFiles::read_xml(const std::string& path, uint64_t max_bytes) {
  note_opened(path);
  const std::string bytes = read_file(path, max_bytes);
  const std::string declared = declared_encoding(bytes);
  // Editors save a file in another encoding and leave its declaration, so that counts only where it can be
  // true.
  if (declared.empty() || declared.starts_with("utf") != is_utf8(bytes))
    return with_plain_blanks(decode(bytes, path));
  return with_plain_blanks(decode_text(bytes, path, declared.starts_with("utf") ? "" : declared).utf8);
}

std::vector<std::string> TextFiles::read_names(const std::string& path, uint64_t max_bytes) {
  const std::string text = read(path, max_bytes);
  if (text.find('\0') != std::string::npos) throw InputError("{}: is not text; save it as UTF-8", path);
  std::vector<std::string> names;
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::string_view name = take_line(rest); !name.empty()) names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> TextFiles::read_list(const std::string& path) {
  std::vector<std::string> lines = read_names(path, kMaxWholeTextBytes);
  for (std::string& line : lines) {
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
  }
  std::erase_if(lines, [](const std::string& line) { return line.empty() || line.starts_with('#'); });
  return lines;
}

std::string peek_text(const std::string& path) {
  if (!is_file(path)) return {};
  std::string head(size_t{1} << 16, '\0');
  std::ifstream file(path, std::ios::binary);
  head.resize(file.read(head.data(), std::ssize(head)).gcount());
  std::erase_if(head, [](unsigned char code) { return code == 0 || code >= 0x80; });
  std::ranges::replace(head, '\r', '\n');
  return std::string(trim(head));
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return trim(line);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  if (text.size() <= kLongest) return printable(text);
  size_t end = kLongest;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return printable(text.substr(0, end)) + "...";
}

}  // namespace frcnn
