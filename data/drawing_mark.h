#pragma once

#include <string>
#include <string_view>

// Tells frcnn's drawings, which it may replace, from other images.

namespace frcnn {

constexpr const char* kDrawingComment = "Drawn by frcnn";  // A drawn video ends with it.

// Puts a comment into an encoded JPEG or PNG.
void mark_as_drawing(std::string& encoded);

// `head` is the first bytes of the file.
bool has_drawing_mark(std::string_view head);

// The first releases left no mark. Their drawing of `source` has their encoder's header, and mostly its
// pixels.
bool is_unmarked_drawing(const std::string& file, std::string_view head, const std::string& source);

}  // namespace frcnn
