#include "data/formats/tool_marks.h"

#include <algorithm>

#include "data/files/paths.h"

namespace frcnn {
namespace {

// Of eight digits, or a whole UUID, with the mark that follows it.
size_t length_of_hash(std::string_view stem) {
  for (const std::string_view shape : {"########-####-####-####-############-", "########-", "########__"}) {
    const auto fits = [](unsigned char wanted, unsigned char letter) {
      return wanted == '#' ? std::isxdigit(letter) != 0 : wanted == letter;
    };
    if (stem.size() > shape.size() && std::ranges::equal(shape, stem.substr(0, shape.size()), fits))
      return shape.size();
  }
  return 0;
}

}  // namespace

BareStem bare_stem(std::string_view folded_stem) {
  const size_t start = length_of_hash(folded_stem), end = folded_stem.find(".rf.", start);
  BareStem bare{std::string(folded_stem.substr(start, end - start)), start > 0 || end != folded_stem.npos};
  const size_t mark = bare.text.find_last_of(end == folded_stem.npos ? "." : "._");
  if (mark != bare.text.npos && has_image_extension("." + bare.text.substr(mark + 1))) bare.text.resize(mark);
  std::ranges::replace(bare.text, ' ', '_');
  std::erase_if(bare.text, [](char letter) { return letter == '(' || letter == ')'; });
  return bare;
}

std::string_view path_in_url(std::string_view written) {
  constexpr std::string_view kLocalFile = "/?d=";  // Label Studio's
  if (const size_t at = written.find(kLocalFile); at != written.npos)
    return written.substr(at + kLocalFile.size());
  return written.find("://") == written.npos ? written : written.substr(0, written.find('?'));
}

}  // namespace frcnn
