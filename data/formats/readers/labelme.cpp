#include <algorithm>
#include <set>
#include <utility>

#include "common/environment.h"
#include "common/files.h"
#include "common/text.h"
#include "data/files/digest.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/labelme_shapes.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/draft.h"
#include "data/formats/support/file_per_image.h"
#include "data/formats/support/locate.h"
#include "data/formats/syntax/json_values.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

// What a labelme file says of its image.
struct LabelmeImage {
  std::string path;  // as written
  std::string data;  // the whole image in Base64, or empty
};

// Gives `image` the size and the boxes in the file `image.source`.
LabelmeImage read_labelme_file(Draft& draft, DraftImage& image) {
  const std::string& path = image.source;
  std::string text = draft.texts.read(path, kMaxWholeTextBytes);
  if (trim(text).empty()) throw InputError("{}: is empty", path);
  text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
  LabelmeImage about;
  std::vector<LabelmeShape> shapes;
  std::set<std::string_view> keys;
  bool is_in_shapes = false;
  const auto place = [&] { return is_in_shapes ? fmt::format("shape {}: ", shapes.size() + 1) : ""; };
  try {
    json::parser parser;
    json::document document = parser.iterate(text.data(), text.size(), text.capacity());
    for (json::field field : document.get_object()) {
      const std::string_view key = field.unescaped_key();
      if (!keys.insert(key).second) throw InputError("'{}' is given twice; keep one", excerpt(key));
      if (key == "imagePath") about.path = trim(scalar(field.value(), key).text);
      if (key == "imageData") about.data = scalar(field.value(), key).text;
      if (key == "imageWidth") image.record.size.width = annotated_side(number(field.value(), key));
      if (key == "imageHeight") image.record.size.height = annotated_side(number(field.value(), key));
      if (key != "shapes") continue;
      is_in_shapes = true;
      for (const json::object entry : field.value().get_array()) {
        if (shapes.size() == kMaxBoxesPerImage)
          throw InputError("is past the limit of {} boxes an image", kMaxBoxesPerImage);
        shapes.push_back(parse_labelme_shape(entry, draft.unused_fields));
      }
      is_in_shapes = false;
    }
    if (!keys.contains("shapes")) throw InputError("has no list 'shapes', so it is not a labelme file");
    if (document.current_location().error() == simdjson::SUCCESS) throw InputError("goes on after its end");
  } catch (const simdjson::simdjson_error& error) {
    throw InputError("{}: {}is not valid labelme JSON: {}", path, place(), error.what());
  } catch (const InputError& error) {
    throw InputError("{}: {}{}", path, place(), error.what());
  }
  add_labelme_shapes(draft, image, shapes);
  return about;
}

bool is_json(std::string_view file) { return extension_of(file) == "json"; }

// The loader opens images by their paths, so one that only the annotation holds gets a file in the cache.
void unpack_image(const Draft& draft, DraftImage& image, const std::string& data) {
  const std::string folder = fmt::format("{:016x}", Digest().add_text(parent_of(image.source)).value());
  const std::string file = normal_path(cache_folder() / "labelme" / folder / name_of(image.record.path));
  image.record.path = file;
  image.location = Location::kAsWritten;
  if (draft.images == Images::kNotNeeded) return;
  const std::optional<std::string> bytes = from_base64(data);
  if (!bytes) throw InputError("{}: its image is missing, and its 'imageData' is not Base64", image.source);
  if (is_file(file) && read_file(file, kMaxImageBytes) == bytes) return;
  try {
    write_file(file, *bytes);
  } catch (const InputError& error) {
    throw InputError("{}: its image cannot be unpacked; set XDG_CACHE_HOME to a writable folder ({})",
                     image.source, error.what());
  }
}

// `imagePath` goes stale whenever files are renamed or moved, and may then name another file's image. So the
// annotation's own stem comes first, and the image that it holds comes before any guess.
void locate_image(const Draft& draft, DraftImage& image, const LabelmeImage& about) {
  const std::string_view folder = parent_of(image.source), stem = stem_of(image.source);
  const std::string named = resolve_path(folder, about.path);
  const std::string own_name =
      fmt::format("{}.{}", stem, has_image_extension(named) ? extension_of(named) : "jpg");
  image.written = about.path.empty() ? own_name : about.path;
  image.record.path = resolve_path(folder, own_name);
  std::vector<std::string> fits{named};
  if (!is_file(named) || stem_of(named) != stem)
    fits = partners_of(draft, image.source, is_json, is_image_name);
  keep_best(fits, [&](const std::string& file) { return extension_of(file) == extension_of(named); });
  const auto is_free = [&](const std::string& file) {
    return partners_of(draft, file, is_image_name, is_json).empty();
  };
  if (fits.empty() && is_file(named) && is_free(named)) fits = {named};
  if (fits.size() != 1 && !about.data.empty()) return unpack_image(draft, image, about.data);
  if (fits.empty() && !about.path.empty()) {
    std::ranges::copy_if(draft.files.files_like(about.path), std::back_inserter(fits), is_free);
  }
  if (fits.size() > 1) image.rivals = name_some(fits, draft.folder);
  if (fits.size() != 1) return;
  image.record.path = fits.front();
  image.location =
      fits.front() == named || stem_of(fits.front()) == stem ? Location::kAsWritten : Location::kGuessed;
}

DraftImage read_entry(Draft& draft, const std::string& file) {
  DraftImage image{.source = file};
  LabelmeImage about;
  draft.try_file(file, [&] { about = read_labelme_file(draft, image); });
  draft.try_file(file, [&] { locate_image(draft, image, about); });
  return image;
}

// As a crowd of each class that the image shows, such a region is no background, and hides no miss elsewhere.
void settle_ignored_regions(const Draft& draft, std::vector<Object>& objects) {
  std::set<int> labels;
  for (const Object& object : objects) labels.insert(object.label);
  if (labels.erase(kOfAnyClass) == 0) return;
  if (labels.empty() && !draft.classes.empty()) labels.insert(0);
  for (Object object : std::exchange(objects, {})) {
    if (object.label != kOfAnyClass) {
      objects.push_back(object);
      continue;
    }
    object.crowd = true;
    for (const int label : labels) {
      object.label = label;
      if (objects.size() < kMaxBoxesPerImage) objects.push_back(object);
    }
  }
}

}  // namespace

void read_labelme(Draft& draft, const Layout& layout) {
  // labelme saves no file until an image is labelled.
  read_file_per_image(draft, layout,
                      {.extension = "json", .read = read_entry, .bare_images_are_empty = false});
  for (DraftImage* image : draft.all_images()) settle_ignored_regions(draft, image->record.objects);
}

}  // namespace frcnn
