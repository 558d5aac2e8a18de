#pragma once

#include <string>
#include <string_view>

namespace frcnn {

// `text` as it may stand in an element or a quoted attribute. Control characters are shown as \xNN.
std::string escape_html(std::string_view text);

std::string data_url(std::string_view media_type, std::string_view bytes);

// A whole document around `body`, with the report's styles. It may run no script and load nothing.
std::string html_page(std::string_view title, std::string_view body);

}  // namespace frcnn
