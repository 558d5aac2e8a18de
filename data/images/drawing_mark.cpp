#include "data/images/drawing_mark.h"

#include "common/files.h"

namespace frcnn {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kAfterJfif = 20;
constexpr size_t kAfterPngHeader = 33;
constexpr std::string_view kJpegComment = "\xff\xfe\0\020Drawn by frcnn"sv;
constexpr size_t kAfterComment = kAfterJfif + kJpegComment.size();
constexpr std::string_view kShortComment = "\xff\xfe\0"sv;  // Its length follows, in one byte.
constexpr std::string_view kPngText =
    "\0\0\0\026tEXtComment\0Drawn by frcnn\xa4\x65\xc0\x66"sv;  // with its CRC

bool holds(std::string_view head, size_t offset, std::string_view bytes) {
  return head.size() > offset && head.substr(offset).starts_with(bytes);
}

}  // namespace

void mark_as_drawing(std::string& encoded, std::string_view note) {
  std::string comments(kJpegComment);
  if (!note.empty())
    comments.append(kShortComment).append(1, static_cast<char>(note.size() + 2)).append(note);
  if (holds(encoded, 6, "JFIF")) encoded.insert(kAfterJfif, comments);
  if (holds(encoded, 1, "PNG")) encoded.insert(kAfterPngHeader, kPngText);
}

bool has_drawing_mark(std::string_view head) {
  return holds(head, kAfterJfif, kJpegComment) || holds(head, kAfterPngHeader, kPngText);
}

std::string read_drawing_note(const std::string& path) {
  const std::string head = InputFile(path).head(kAfterComment + 2 + UINT8_MAX);
  if (!holds(head, kAfterJfif, kJpegComment) || !holds(head, kAfterComment, kShortComment)) return {};
  const std::string_view rest = std::string_view(head).substr(kAfterComment + kShortComment.size());
  return rest.empty() ? "" : std::string(rest.substr(1, static_cast<uint8_t>(rest[0]) - 2));
}

}  // namespace frcnn
