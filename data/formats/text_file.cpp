#include "data/formats/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <bit>
#include <fstream>

#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "data/formats/file_index.h"
#include "data/limits.h"

namespace frcnn {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

std::string convert(std::string& bytes, const std::string& encoding, const std::string& path) {
  std::string text(3 * bytes.size(), '\0');
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) {
    throw InputError("{}: has the unknown encoding '{}'; save it as UTF-8", path, excerpt(encoding));
  }
  char* from = bytes.data();
  char* to = text.data();
  size_t from_left = bytes.size();
  size_t to_left = text.size();
  iconv(converter, &from, &from_left, &to, &to_left);
  iconv_close(converter);
  if (from_left > 0) throw InputError("{}: is not text in UTF-8 or {}; save it as UTF-8", path, encoding);
  text.resize(text.size() - to_left);
  return text;
}

std::string declared_encoding(std::string_view bytes) {
  constexpr std::string_view kKey = "encoding=";
  const std::string_view declaration = bytes.starts_with("<?xml") ? bytes.substr(0, bytes.find('>')) : "";
  const size_t key = declaration.find(kKey);
  if (key == std::string_view::npos || key + kKey.size() == declaration.size()) return {};
  const std::string_view value = declaration.substr(key + kKey.size() + 1);
  const std::string name = lower_case(value.substr(0, value.find_first_of("\"'")));
  return name.starts_with("utf") ? std::string() : name;
}

}  // namespace

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff") ||
         (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0));
}

bool is_utf8(std::string_view bytes) {
  int awaited = 0;
  for (const char byte : bytes) {
    const int ones = std::countl_one(static_cast<uint8_t>(byte));
    if ((awaited > 0) != (ones == 1) || ones > 4) return false;
    awaited = ones > 1 ? ones - 1 : awaited - ones;
  }
  return awaited == 0;
}

std::string to_utf8(std::string bytes, const std::string& path, std::vector<Problem>& problems) {
  if (is_utf16(bytes)) {
    bytes = convert(bytes, bytes[0] == 0 || bytes.starts_with("\xfe\xff") ? "UTF-16BE" : "UTF-16LE", path);
  } else if (!is_utf8(bytes)) {
    const std::string declared = declared_encoding(bytes);
    if (declared.empty())
      problems.push_back({path, "guessed_encoding", "is not UTF-8; read as Windows-1252"});
    bytes = convert(bytes, declared.empty() ? "Windows-1252" : declared, path);
  }
  if (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  return bytes;
}

std::string read_text(const std::string& path, uint64_t max_bytes, std::vector<Problem>& problems) {
  std::string text = to_utf8(read_file(path, max_bytes), path, problems);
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

std::vector<std::string> read_list(const std::string& path, std::vector<Problem>& problems) {
  const std::string text = read_text(path, kMaxWholeTextBytes, problems);
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = take_line(rest);
    if (line.size() > 1 && line.starts_with('"') && line.ends_with('"'))
      line = line.substr(1, line.size() - 2);
    if (!line.empty() && !line.starts_with('#')) lines.emplace_back(line);
  }
  return lines;
}

std::string excerpt(std::string_view text) {
  constexpr size_t kLongest = 60;
  if (text.size() <= kLongest) return printable(text);
  size_t end = kLongest;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;
  return printable(text.substr(0, end)) + "...";
}

}  // namespace frcnn
