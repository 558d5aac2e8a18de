#include "data/formats/syntax/json_stream.h"

#include <algorithm>
#include <cstring>
#include <fstream>
#include <memory>
#include <sstream>
#include <utility>

#include "common/encoding.h"
#include "common/error.h"
#include "common/files.h"
#include "data/files/limits.h"
#include "data/formats/support/sniff.h"

namespace frcnn {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 17;  // The parser's index of a piece stays in the cache.

std::unique_ptr<std::istream> open_as_utf8(const std::string& path, TextFiles& texts) {
  auto file = std::make_unique<std::ifstream>(path, std::ios::binary);
  if (!*file) throw InputError("{}: cannot be read: {}", path, std::generic_category().message(errno));
  if (const uint64_t size = fs::file_size(path); size > kMaxCocoBytes) {
    throw InputError("{}: has {} bytes, and the limit for such a file is {}", path, size, kMaxCocoBytes);
  }
  constexpr std::string_view kByteOrderMark = "\ufeff";
  std::string head(kTellingBytes, '\0');
  head.resize(file->read(head.data(), std::ssize(head)).gcount());
  // In these a byte of any letter may look like a bracket or a backslash.
  if (texts.has_encoding() || is_utf16(head))
    return std::make_unique<std::istringstream>(texts.read(path, kMaxWholeTextBytes));
  texts.note_opened(path);
  file->clear();
  file->seekg(head.starts_with(kByteOrderMark) ? std::ssize(kByteOrderMark) : 0);
  return file;
}

class Scanner {
 public:
  Scanner(const std::string& path, TextFiles& texts) : path_(path), stream_(open_as_utf8(path, texts)) {}

  // The next character that is not blank, without taking it; 0 at the end.
  char peek() {
    do {
      at_ += std::strspn(buffer_.c_str() + at_, " \t\r\n");
    } while (at_ == buffer_.size() && refill());
    return buffer_[at_];
  }

  bool accept(char letter) {
    if (peek() != letter) return false;
    ++at_;
    return true;
  }

  void expect(char letter) {
    if (!accept(letter)) unexpected(fmt::format("'{}'", letter));
  }

  [[noreturn]] void unexpected(const std::string& wanted) {
    if (at_ == buffer_.size()) refuse("the file ends too early; it is truncated");
    refuse(
        fmt::format("is not valid JSON: {} should stand at '{}'", wanted, excerpt(buffer_.substr(at_, 20))));
  }

  // Forgets what lies before the next value.
  void mark() {
    peek();
    mark_ = at_;
  }
  std::string_view marked() const { return std::string_view(buffer_).substr(mark_, at_ - mark_); }

  void skip_value() {
    const char first = peek();
    if (first == '{' || first == '[') return skip_container();
    if (accept('"')) return skip_rest_of_string();
    if (std::strchr(",:]}", first) != nullptr) unexpected("a value");
    advance_to(",]} \t\r\n");
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) {
    const uint64_t offset = forgotten_ + at_;
    stream_->clear();
    stream_->seekg(0);
    uint64_t line = 1;
    buffer_.resize(kPieceBytes);
    for (uint64_t left = offset; left > 0 && *stream_; left -= stream_->gcount()) {
      stream_->read(buffer_.data(), static_cast<std::streamsize>(std::min<uint64_t>(left, kPieceBytes)));
      line += std::count(buffer_.begin(), buffer_.begin() + stream_->gcount(), '\n');
    }
    throw InputError("{}: line {}, byte {}: {}", path_, line, offset, cause);
  }

  bool refill() {
    buffer_.erase(0, mark_);
    forgotten_ += mark_;
    at_ -= std::exchange(mark_, 0);
    const size_t kept = buffer_.size();
    if (kept > kMaxCocoEntryBytes)
      refuse(fmt::format("one entry is past the limit of {} bytes", kMaxCocoEntryBytes));
    buffer_.resize(kept + kPieceBytes);
    buffer_.resize(kept + stream_->read(buffer_.data() + kept, kPieceBytes).gcount());
    return buffer_.size() > kept;
  }

  // Moves to the next of `letters`. strcspn passes over a polygon many bytes at a time.
  char advance_to(const char* letters) {
    do {
      at_ += std::strcspn(buffer_.c_str() + at_, letters);
    } while (at_ == buffer_.size() && refill());
    if (buffer_[at_] == '\0') unexpected("text");
    return buffer_[at_];
  }

  void skip_rest_of_string() {
    while (advance_to("\"\\") == '\\') {
      ++at_;
      if (at_ == buffer_.size() && !refill()) unexpected("text");
      ++at_;
    }
    ++at_;
  }

  void skip_container() {
    std::string closers;
    do {
      const char letter = advance_to("\"[]{}");
      const bool closes = letter == ']' || letter == '}';
      if (closes && letter != closers.back()) unexpected(fmt::format("'{}'", closers.back()));
      ++at_;
      if (letter == '"') {
        skip_rest_of_string();
      } else if (closes) {
        closers.pop_back();
      } else {
        closers += letter == '[' ? ']' : '}';
        if (closers.size() > kMaxNesting)
          refuse(fmt::format("is nested past the limit of {} levels", kMaxNesting));
      }
    } while (!closers.empty());
  }

  const std::string& path_;
  std::unique_ptr<std::istream> stream_;
  std::string buffer_;
  size_t mark_ = 0;
  size_t at_ = 0;
  uint64_t forgotten_ = 0;
};

void stream_entries(Scanner& scanner, const std::function<void(std::string&)>& take) {
  std::string piece;
  bool more = !scanner.accept(']');
  do {
    piece = "[";
    while (more && piece.size() < kPieceBytes) {
      scanner.mark();
      scanner.skip_value();
      if (piece.size() > 1) piece += ',';
      piece += scanner.marked();
      more = scanner.accept(',');
      if (!more) scanner.expect(']');
    }
    take(piece += ']');
  } while (more);
}

}  // namespace

void stream_json_arrays(const std::string& path, TextFiles& texts,
                        const std::function<void(const std::string&, std::string_view)>& look_at,
                        const std::function<void(const std::string&, std::string&)>& take) {
  Scanner scanner(path, texts);
  if (scanner.peek() == '\0') throw InputError("{}: is empty, or is not text", path);
  if (scanner.peek() == '[') {
    throw InputError(
        "{}: is a JSON list, as results and Label Studio's own export are; a COCO dataset is an "
        "object with 'images' and 'annotations'",
        path);
  }
  scanner.expect('{');
  if (scanner.accept('}')) return;
  do {
    scanner.mark();
    if (scanner.peek() != '"') scanner.unexpected("a key in double quotes");
    scanner.skip_value();
    const std::string key(scanner.marked().substr(1, scanner.marked().size() - 2));
    scanner.expect(':');
    if (scanner.accept('[')) {
      stream_entries(scanner, [&](std::string& entries) { take(key, entries); });
      continue;
    }
    if (key == "annotations" && scanner.peek() != 'n') scanner.unexpected("a list of annotations");
    scanner.mark();
    scanner.skip_value();
    look_at(key, scanner.marked());
  } while (scanner.accept(','));
  scanner.expect('}');
  if (scanner.peek() == '{') throw InputError("{}: {}", path, kNdjsonAdvice);
  if (scanner.peek() != '\0') scanner.unexpected("the end of the file");
}

}  // namespace frcnn
