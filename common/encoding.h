#pragma once

#include <string>
#include <string_view>

namespace frcnn {

constexpr const char* kGuessedEncoding = "windows-1252";
constexpr size_t kMaxDecodedBytes = (size_t{1} << 31) - 1;  // ICU counts in 32 bits.

struct Text {
  std::string utf8;       // without a byte-order mark
  bool is_guess = false;  // It was not Unicode and no encoding was named, so kGuessedEncoding served.
};

// The one place where a file's bytes become text. `encoding` is a name that iconv knows, and yields only to a
// byte-order mark. Without either, the text is UTF-16 or UTF-8 if ICU finds it to be, and else Windows-1252,
// as docs/datasets.md promises. InputError naming `origin` if the bytes do not fit.
//
// ICU's one call for this (ucsdet_detect) needs more text than a list of class names has. Of 12 such lists in
// Western languages, it misread 3 in Windows-1252 and 1 in UTF-8.
Text decode_text(std::string_view bytes, const std::string& origin, const std::string& encoding = {});

bool is_known_encoding(const std::string& name);
bool is_utf8(std::string_view bytes);

// Whether ICU takes a file that begins with `head` for UTF-16.
constexpr size_t kTellingBytes = 30;
bool is_utf16(std::string_view head);

// For names from the file system, which may hold any bytes. What is not UTF-8 becomes U+FFFD.
std::string as_valid_utf8(std::string_view name);

}  // namespace frcnn
