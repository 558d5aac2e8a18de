#include "data/dataset/folder_names.h"

#include <algorithm>

#include "common/text.h"
#include "data/files/fold.h"

namespace frcnn {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_role_word(std::string_view word) {
  return is_one_of(word, {"images", "image", "img", "imgs", "jpegimages", "labels", "label", "annotations",
                          "annotation", "annots", "anns", "ann", "xml", "xmls", "labeltxt", "annfiles"});
}

std::string_view split_of_word(std::string_view word) {
  if (is_one_of(word, {"train", "training"})) return "train";
  if (is_one_of(word, {"val", "valid", "validation"})) return "val";
  if (is_one_of(word, {"test", "testing"})) return "test";
  return {};
}

bool is_usual_word(const std::string& word) {
  return is_role_word(word) || !split_of_word(word).empty() || is_one_of(word, {"obj", "data", "set"});
}

}  // namespace

std::vector<std::string> words_of(std::string_view name) {
  std::string letters = lower_case(name);
  std::ranges::replace_if(
      letters, [](unsigned char code) { return code < 'a' || (code > 'z' && code < 0x80); }, ' ');
  std::vector<std::string> words = split(letters, ' ');
  std::erase(words, "");
  return words;
}

std::string split_named(std::string_view name) {
  std::string found;
  for (const std::string& word : words_of(name)) {
    if (!is_usual_word(word)) return {};
    if (split_of_word(word).empty()) continue;
    if (!found.empty()) return {};
    found = split_of_word(word);
  }
  return found;
}

std::string split_of_folder(std::string_view relative) {
  std::string found;
  for (const std::string& name : split(relative, '/')) {
    if (std::string named = split_named(name); !named.empty()) found = std::move(named);
  }
  return found;
}

std::string split_of_path(std::string_view file, std::string_view top) {
  return split_of_folder(relative_to(parent_of(file), top));
}

bool is_usual_folder(std::string_view name) {
  const std::vector<std::string> words = words_of(name);
  return std::ranges::all_of(words, is_usual_word) &&
         (std::ranges::any_of(words, is_role_word) || !split_named(name).empty());
}

std::string place_of(std::string_view file) {
  std::string place;
  for (const std::string& name : split(parent_of(file), '/')) {
    if (!is_usual_folder(name)) {
      place += fold(name) + '/';
      continue;
    }
    std::string rest = split_named(name);
    std::ranges::copy_if(name, std::back_inserter(rest),
                         [](char code) { return code >= '0' && code <= '9'; });
    if (!rest.empty()) place += rest + '/';
  }
  return place;
}

}  // namespace frcnn
