// DOTA (Xia et al., 2018): a text file for each image, with a row of four corners, a class and a flag for
// each object.

#include "data/formats/readers/dota.h"

#include <algorithm>
#include <sstream>

#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/file_per_image.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/points.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

constexpr size_t kCoordinates = 8;

struct DotaRow {
  std::vector<double> corners;
  std::string name;
  bool difficult = false;
};

bool is_header(std::string_view line) {
  return line.starts_with("imagesource:") || line.starts_with("gsd:") ||
         line.starts_with("acquisition dates:");
}

// A name may have spaces. The devkit gives the flag 2 to an object that a tile cuts.
DotaRow parse_row(std::string_view line) {
  std::vector<std::string> words;
  std::istringstream stream{std::string(line)};
  for (std::string word; stream >> word;) words.push_back(word);
  if (words.size() <= kCoordinates)
    throw InputError("'{}' has {} values, where four corners and a class should stand", excerpt(line),
                     words.size());
  DotaRow row;
  for (size_t index = 0; index < kCoordinates; ++index) {
    std::ranges::replace(words[index], ',', '.');
    const std::optional<double> value = parse_double(words[index]);
    if (!value) throw InputError("'{}' is not a number", excerpt(words[index]));
    row.corners.push_back(*value);
  }
  if (words.size() > kCoordinates + 1 && is_digits(words.back())) {
    row.difficult = parse_integer(words.back()) != 0;
    words.pop_back();
  }
  row.name = join({words.begin() + kCoordinates, words.end()}, " ");
  return row;
}

void read_rows(Draft& draft, DraftImage& image) {
  const std::string text = draft.texts.read(image.source, kMaxLabelFileBytes);
  ShapeCounts counts;
  size_t number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const auto where = [place = ++number] { return fmt::format("line {}", place); };
    if (line.empty() || line.starts_with('#') || is_header(line)) continue;
    DotaRow row;
    try {
      row = parse_row(line);
    } catch (const InputError& error) {
      throw InputError("{}: {}: {}", image.source, where(), error.what());
    }
    Object object = bounding_box(row.corners);
    object.label = draft.label_of(row.name, image.source);
    object.difficult = row.difficult;
    draft.add_corners(object, points_of_pairs(row.corners));
    counts.reshaped += draft.add_object(image, object, where) ? 1 : 0;
  }
  draft.note_shapes(image.source, counts);
}

DraftImage read_entry(Draft& draft, const std::string& file) {
  DraftImage image{.source = file};
  image.written = fmt::format("{}.png", stem_of(file));
  draft.try_file(file, [&] { read_rows(draft, image); });
  const auto is_text = [&](std::string_view name) {
    return extension_of(name) == "txt" && parent_of(name) == parent_of(file);
  };
  place_image(draft, image, partners_of(draft, file, is_text, is_image_name));
  return image;
}

// DOTA's download also has the upright boxes of its second task, in the same form.
bool has_upright_boxes(std::string_view file) {
  const std::string folder = lower_case(parent_of(file));
  return folder.ends_with("_hbb") || contains(folder, "task2_gt");
}

// As where two versions of DOTA's labels lie side by side.
void require_one_file_each(const Draft& draft, const std::string& name, const DraftSplit& split) {
  std::map<std::string_view, std::string_view> sources;
  for (const DraftImage& image : split.images) {
    const std::string_view first = sources.emplace(image.record.path, image.source).first->second;
    if (first == image.source) continue;
    throw InputError(
        "{}: has two folders of labels for the same images ({}); choose one with data.{}", draft.options.path,
        name_some({std::string(parent_of(first)), std::string(parent_of(image.source))}, draft.folder),
        name == "all" ? "train" : name);
  }
}

}  // namespace

bool starts_as_dota(std::string_view text) {
  std::string_view line;
  while (!text.empty() && (line.empty() || line.starts_with('#'))) line = take_line(text);
  try {
    return is_header(line) || !parse_double(split(parse_row(line).name, ' ').front());
  } catch (const InputError&) {
    return false;
  }
}

void read_dota(Draft& draft, const Layout& layout) {
  read_file_per_image(draft, layout,
                      {.extension = "txt",
                       .read = read_entry,
                       .bare_images_are_empty = true,
                       .is_passed_over = has_upright_boxes});
  for (const auto& [name, split] : draft.splits) require_one_file_each(draft, name, split);
}

}  // namespace frcnn
