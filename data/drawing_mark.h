#pragma once

#include <string>
#include <string_view>

// Tells frcnn's drawings, which it may replace, from other images.

namespace frcnn {

// Puts a comment into an encoded JPEG or PNG.
void mark_as_drawing(std::string& encoded);

// Both look at the first bytes of a file.
bool has_drawing_mark(std::string_view head);
bool is_encoded_like_a_drawing(std::string_view head);  // The first releases left no mark.

}  // namespace frcnn
