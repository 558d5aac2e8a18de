#pragma once

#include <string>
#include <string_view>

// Tells frcnn's drawings, which it may replace, from other images.

namespace frcnn {

constexpr const char* kDrawingComment = "Drawn by frcnn";  // A drawn video ends with it.

// Puts a comment into an encoded JPEG or PNG. A JPEG also takes a short `note`.
void mark_as_drawing(std::string& encoded, std::string_view note = {});

// `head` is the first bytes of the file.
bool has_drawing_mark(std::string_view head);

std::string read_drawing_note(const std::string& path);  // empty if it has none

}  // namespace frcnn
