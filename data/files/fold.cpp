#include "data/files/fold.h"

#include <curl/curl.h>
#include <unicode/casemap.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/text.h"

namespace frcnn {
namespace {

icu::StringPiece piece_of(std::string_view text) { return {text.data(), static_cast<int32_t>(text.size())}; }

const icu::Normalizer2& decomposer() {
  UErrorCode status = U_ZERO_ERROR;
  return *icu::Normalizer2::getNFDInstance(status);
}

std::string normalized(std::string_view text, const icu::Normalizer2& normalizer) {
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  UErrorCode status = U_ZERO_ERROR;
  normalizer.normalizeUTF8(0, piece_of(text), sink, nullptr, status);
  return result;
}

// macOS stores an accent apart from its letter, and others don't. Bytes that are not UTF-8 stay.
std::string without_accents(std::string_view path, const icu::Normalizer2& normalizer) {
  static const icu::UnicodeSet accents(0x300, 0x36f);
  const std::string apart = normalized(without_percent_escapes(path), normalizer);
  std::string bare;
  for (std::string_view rest = apart; !rest.empty();) {
    const auto span = [&](USetSpanCondition condition) {
      return accents.spanUTF8(rest.data(), static_cast<int32_t>(rest.size()), condition);
    };
    const int32_t letters = span(USET_SPAN_NOT_CONTAINED);
    bare += rest.substr(0, letters);
    rest.remove_prefix(letters);
    rest.remove_prefix(span(USET_SPAN_CONTAINED));
  }
  for (size_t at = bare.find("\u00a0"); at != std::string::npos; at = bare.find("\u00a0", at))
    bare.replace(at, 2, " ");
  std::ranges::replace(bare, '\\', '/');
  return bare;
}

}  // namespace

std::string without_percent_escapes(std::string_view text) {
  if (text.find('%') == std::string_view::npos) return std::string(text);
  int length = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &length), curl_free);
  return {plain.get(), static_cast<size_t>(length)};
}

std::string fold(std::string_view path) {
  std::string folded;
  icu::StringByteSink<std::string> sink(&folded);
  UErrorCode status = U_ZERO_ERROR;
  icu::CaseMap::utf8ToLower("", 0, piece_of(without_accents(path, decomposer())), sink, nullptr, status);
  return folded;
}

std::string composed(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  return normalized(name, *icu::Normalizer2::getNFCInstance(status));
}

std::string without_spelling(std::string_view name) {
  UErrorCode status = U_ZERO_ERROR;
  std::string folded = normalized(name, *icu::Normalizer2::getNFKCCasefoldInstance(status));
  std::erase_if(folded, [](char letter) { return letter == ' ' || letter == '\t'; });
  return folded;
}

std::string fold_latin(std::string_view path) {
  static const icu::UnicodeSet latin(0xc0, 0x17f);
  static const icu::FilteredNormalizer2 normalizer(decomposer(), latin);
  return lower_case(without_accents(path, normalizer));
}

int shared_tail(std::string_view a, std::string_view b) {
  const std::array names{split(fold(a), '/'), split(fold(b), '/')};
  const auto ends = std::mismatch(names[0].rbegin(), names[0].rend(), names[1].rbegin(), names[1].rend());
  return static_cast<int>(ends.first - names[0].rbegin());
}

}  // namespace frcnn
