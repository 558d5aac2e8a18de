#include "common/encoding.h"

#include <iconv.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>
#include <unicode/ustring.h>

#include <memory>
#include <span>

#include "common/error.h"
#include "common/text.h"

namespace frcnn {
namespace {

// The Unicode encoding that ICU finds `bytes` to have, or nothing.
std::string unicode_form(std::string_view bytes) {
  constexpr int kConfidenceInAnyBytes = 10;
  const std::string_view head = bytes.substr(0, kTellingBytes);
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), head.data(), static_cast<int32_t>(head.size()), &status);
  int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  for (const UCharsetMatch* match : std::span(matches, count)) {
    std::string name = ucsdet_getName(match, &status);
    if (name.starts_with("UTF-16") && ucsdet_getConfidence(match, &status) > kConfidenceInAnyBytes)
      return name;
  }
  return is_utf8(bytes) ? "UTF-8" : "";
}

// Null for an unknown name. Windows' Japanese is meant by "shift_jis", whose standard has no backslash.
std::shared_ptr<void> open_converter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", lower_case(encoding) == "shift_jis" ? "CP932" : encoding.c_str());
  return reinterpret_cast<intptr_t>(converter) == -1 ? nullptr
                                                     : std::shared_ptr<void>(converter, iconv_close);
}

std::string convert(std::string_view bytes, const std::string& encoding, const std::string& origin) {
  const std::shared_ptr<void> converter = open_converter(encoding);
  if (!converter)
    throw InputError("{}: has the unknown encoding '{:.40}'; save it as UTF-8", origin, encoding);
  std::string text(3 * bytes.size(), '\0');
  char* from = const_cast<char*>(bytes.data());
  char* to = text.data();
  size_t from_left = bytes.size();
  size_t to_left = text.size();
  iconv(converter.get(), &from, &from_left, &to, &to_left);
  if (from_left > 0) {
    throw InputError("{}: is not text in {}; save it as UTF-8, or name its code page as data.encoding",
                     origin, encoding);
  }
  text.resize(text.size() - to_left);
  return text;
}

}  // namespace

Text decode_text(std::string_view bytes, const std::string& origin, const std::string& encoding) {
  if (bytes.empty()) return {};
  if (bytes.size() > kMaxDecodedBytes)
    throw InputError("{}: is past the limit of {} bytes", origin, kMaxDecodedBytes);
  UErrorCode status = U_ZERO_ERROR;
  int32_t mark_bytes = 0;
  const char* marked =
      ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()), &mark_bytes, &status);
  // The marks of UTF-7 and other rarities are ordinary letters too.
  const bool is_marked = marked != nullptr && (bytes.front() & 0x80) != 0;
  if (is_marked) return {convert(bytes.substr(mark_bytes), marked, origin)};
  const std::string name = encoding.empty() ? unicode_form(bytes) : encoding;
  if (encoding.empty() && name == "UTF-8") return {std::string(bytes)};
  return {convert(bytes, name.empty() ? kGuessedEncoding : name, origin), name.empty()};
}

bool is_known_encoding(const std::string& name) { return open_converter(name) != nullptr; }

bool is_utf8(std::string_view bytes) {
  UErrorCode status = U_ZERO_ERROR;
  u_strFromUTF8(nullptr, 0, nullptr, bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  return status != U_INVALID_CHAR_FOUND;
}

bool is_utf16(std::string_view head) { return unicode_form(head).starts_with("UTF-16"); }

std::string as_valid_utf8(std::string_view name) {
  std::string valid;
  icu::UnicodeString::fromUTF8({name.data(), static_cast<int32_t>(name.size())}).toUTF8String(valid);
  return valid;
}

}  // namespace frcnn
