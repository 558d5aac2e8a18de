#include "data/files/portable_names.h"

#include <fmt/core.h>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include "common/text.h"
#include "data/files/listing.h"

namespace frcnn {
namespace {

constexpr int32_t kNoBreakSpace = 0xa0;

bool is_odd(int32_t code) {
  return u_isISOControl(code) != 0 || code == kNoBreakSpace || code == 0x2028 || code == 0x2029 ||
         code == 0xfffe || code == 0xffff;
}

std::string portable_name(std::string_view name) {
  constexpr size_t kLongest = 200;  // of the 255 bytes that file systems allow
  std::string plain;
  const auto add = [&](int32_t code) {
    if (code == kNoBreakSpace) code = ' ';
    if (plain.size() < kLongest)
      icu::UnicodeString(is_odd(code) || code == '\\' ? '_' : code).toUTF8String(plain);
  };
  for_each_code_point(name, [&](int32_t code, std::string_view bytes) {
    if (code >= 0) return add(code);
    for (const char byte : bytes) add(static_cast<uint8_t>(byte));
  });
  plain = std::string(trim(plain));
  return plain.empty() || is_litter(plain) ? "_" + plain : plain;
}

}  // namespace

std::string portable_path(std::string_view path) {
  std::vector<std::string> names = split(path, '/');
  for (std::string& name : names) name = portable_name(name);
  return join(names, "/");
}

std::string escaped_path(std::string_view path) {
  std::string escaped;
  for_each_code_point(path, [&](int32_t code, std::string_view bytes) {
    const bool is_at_an_end = bytes.begin() == path.begin() || bytes.end() == path.end();
    if (code >= 0 && !is_odd(code) && !(code == ' ' && is_at_an_end)) {
      escaped += bytes;
      return;
    }
    for (const char byte : bytes) escaped += fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  });
  return escaped;
}

std::string with_escapes(std::string_view text, const std::function<std::string(int32_t)>& escape) {
  std::string escaped;
  for_each_code_point(text, [&](int32_t code, std::string_view bytes) {
    if (code != '\n' && is_odd(code)) {
      escaped += escape(code);
    } else {
      escaped += bytes;
    }
  });
  return escaped;
}

}  // namespace frcnn
