#include <openssl/evp.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "common/environment.h"
#include "common/files.h"
#include "common/text.h"
#include "data/files/digest.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/bounds.h"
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

// The label of a region that labelme's users mark `__ignore__`, until it gets one of the dataset's.
constexpr int kOfAnyClass = -1;

struct LabelmeShape {
  std::string label;
  std::string type = "polygon";  // as in the files from before there were others
  std::string group;
  std::vector<double> points;  // x, y, x, y, ...
  ShapeFields fields;
};

std::vector<double> parse_points(json::value value) {
  std::vector<double> points;
  for (json::value point : value.get_array()) {
    const size_t before = points.size();
    if (is_list(point)) {
      for (const json::value item : point.get_array()) points.push_back(number(item, "points"));
    }
    if (points.size() != before + 2) throw InputError("'points' should be pairs of x and y");
  }
  return points;
}

void read_field(std::string_view key, json::value value, LabelmeShape& shape, UnusedFields& unused) {
  if (is_list(value) || is_object(value)) return count_unused(key, unused);
  shape.fields.read(key, scalar(value, key).text, unused);
}

LabelmeShape parse_shape(json::object entry, UnusedFields& unused) {
  // For display, or in the points already.
  static const std::set<std::string_view> kPassedOver{"description", "line_color",  "fill_color", "mask",
                                                      "direction",   "kie_linking", "other_data"};
  LabelmeShape shape;
  for (json::field field : entry) {
    const std::string_view key = field.unescaped_key();
    json::value value = field.value();
    if (key == "label") {
      shape.label = trim(scalar(value, key).text);
    } else if (key == "shape_type") {
      if (const std::string_view type = trim(scalar(value, key).text); !type.empty())
        shape.type = lower_case(type);
    } else if (key == "group_id") {
      shape.group = identifier(value, key).text;
    } else if (key == "points") {
      shape.points = parse_points(value);
    } else if (key == "flags" || key == "attributes") {
      if (!is_object(value)) continue;
      for (json::field flag : value.get_object()) {
        const std::string_view name = flag.unescaped_key();
        read_field(name, flag.value(), shape, unused);
      }
    } else if (!kPassedOver.contains(key)) {
      read_field(key, value, shape, unused);
    }
  }
  if (shape.label.empty()) throw InputError("it has no 'label'");
  return shape;
}

// A circle is its centre and a point on it. The others are their corners, in any order.
Object bounds_of(const LabelmeShape& shape) {
  const std::vector<double>& points = shape.points;
  if (shape.type != "circle") return bounding_box(points);
  if (points.size() != 4) return {.x = NAN};
  const double radius = std::hypot(points[2] - points[0], points[3] - points[1]);
  return {points[0] - radius, points[1] - radius, 2 * radius, 2 * radius};
}

// Shapes of one label and one group_id are the parts of one object.
void add_shapes(Draft& draft, DraftImage& image, const std::vector<LabelmeShape>& shapes) {
  static const std::set<std::string_view> kWithArea{"rectangle", "polygon",  "circle",
                                                    "mask",      "rotation", "oriented_rectangle"};
  std::vector<Object>& objects = image.record.objects;
  std::map<std::pair<int, std::string>, size_t> groups;
  ShapeCounts counts;
  size_t parts = 0;
  for (size_t number = 0; const LabelmeShape& shape : shapes) {
    const auto where = [place = ++number] { return fmt::format("shape {}", place); };
    if (shape.label == "_background_") continue;
    if (!kWithArea.contains(shape.type)) {
      draft.note(image.source, "unsupported_shape", "{}: a {} has no box; dropped", where(),
                 excerpt(shape.type));
      continue;
    }
    Object box = bounds_of(shape);
    if (!draft.apply(shape.fields, box, counts) || !draft.admits(box, number, image.source, where)) continue;
    counts.reshaped += shape.type == "rectangle" ? 0 : 1;
    box.label = shape.label == "__ignore__" ? kOfAnyClass : draft.label_of(shape.label, image.source);
    if (shape.group.empty() || groups.try_emplace({box.label, shape.group}, objects.size()).second) {
      objects.push_back(box);
      continue;
    }
    Object& whole = objects[groups.at({box.label, shape.group})];
    const Object both = bounding_box({whole.x, whole.y, whole.x + whole.width, whole.y + whole.height, box.x,
                                      box.y, box.x + box.width, box.y + box.height});
    whole = {both.x, both.y, both.width, both.height, both.area, whole.label, whole.crowd, whole.difficult};
    ++parts;
  }
  draft.note_shapes(image.source, counts);
  if (parts > 0) {
    draft.note(image.source, "shape_as_box",
               "{} shapes have the label and group_id of another, and are read as parts of one object",
               parts);
  }
}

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
        shapes.push_back(parse_shape(entry, draft.unused_fields));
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
  add_shapes(draft, image, shapes);
  return about;
}

bool is_json(std::string_view file) { return extension_of(file) == "json"; }

std::string from_base64(const std::string& text, const std::string& file) {
  std::string bytes(text.size(), '\0');
  const std::unique_ptr<EVP_ENCODE_CTX, decltype(&EVP_ENCODE_CTX_free)> decoder(EVP_ENCODE_CTX_new(),
                                                                                EVP_ENCODE_CTX_free);
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  int count = 0, last = 0;
  EVP_DecodeInit(decoder.get());
  if (EVP_DecodeUpdate(decoder.get(), out, &count, reinterpret_cast<const unsigned char*>(text.data()),
                       static_cast<int>(text.size())) < 0 ||
      EVP_DecodeFinal(decoder.get(), out + count, &last) < 0) {
    throw InputError("{}: its image is missing, and its 'imageData' is not Base64", file);
  }
  bytes.resize(count + last);
  return bytes;
}

// The loader opens images by their paths, so one that only the annotation holds gets a file in the cache.
void unpack_image(const Draft& draft, DraftImage& image, const std::string& data) {
  const std::string folder = fmt::format("{:016x}", Digest().add_text(parent_of(image.source)).value());
  const std::string file = normal_path(cache_folder() / "labelme" / folder / name_of(image.record.path));
  image.record.path = file;
  image.location = Location::kAsWritten;
  if (draft.images == Images::kNotNeeded) return;
  const std::string bytes = from_base64(data, image.source);
  if (is_file(file) && read_file(file, kMaxImageBytes) == bytes) return;
  try {
    write_file(file, bytes);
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
