#include "data/formats/support/draft.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/points.h"

namespace frcnn {
namespace {

// In lower case, without blanks, hyphens and underscores.
constexpr auto kHarmless = std::to_array<std::string_view>(
    {// Pascal VOC, labelImg and its forks, LabelMe
     "pose", "truncated", "occluded", "part", "parts", "actions", "point", "type", "extra", "id", "verified",
     "date", "polygon", "segm", "robndbox", "attributes",
     // CVAT and Datumaro
     "source", "zorder", "groupid", "group", "trackid", "keyframe", "frame", "rle",
     // COCO, Label Studio, FiftyOne, SAHI, COCO Annotator, Objects365, CrowdHuman
     "segmentation", "keypoints", "numkeypoints", "score", "confidence", "annotator", "categoryname",
     "supercategory", "instanceid", "videoid", "frameid", "isbbox", "color", "metadata", "creator", "isfake",
     "isreflected", "area", "imageid", "isoccluded", "istruncated", "isdepiction", "isinside", "visbbox",
     "bboxvis"});

struct Flag {
  std::string_view name;
  bool ShapeFields::* field;
};

constexpr auto kFlags = std::to_array<Flag>({{"iscrowd", &ShapeFields::crowd},
                                             {"isgroupof", &ShapeFields::crowd},
                                             {"ignore", &ShapeFields::ignore},
                                             {"ignored", &ShapeFields::ignore},
                                             {"difficult", &ShapeFields::difficult},
                                             {"deleted", &ShapeFields::deleted}});

std::string plain(std::string_view name) {
  std::string letters = lower_case(name);
  std::erase_if(letters, [](char letter) { return letter == ' ' || letter == '-' || letter == '_'; });
  return letters;
}

std::optional<double> parse_number(std::string_view value) {
  std::string digits(trim(value));
  std::ranges::replace(digits, ',', '.');
  const std::optional<double> number = digits.empty() ? 0 : parse_double(digits);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<bool> parse_flag(std::string_view value) {
  const std::string word = lower_case(trim(value));
  if (word == "true" || word == "yes") return true;
  if (word == "false" || word == "no" || word == "unspecified" || word == "none") return false;
  const std::optional<double> number = parse_number(word);
  return number ? std::optional(*number != 0) : std::nullopt;
}

}  // namespace

bool is_known_field(std::string_view name) {
  const std::string key = plain(name);
  return std::ranges::count(kHarmless, key) > 0 || std::ranges::count(kFlags, key, &Flag::name) > 0;
}

void count_unused(std::string_view name, UnusedFields& unused) {
  constexpr size_t kMostNames = 200;
  auto entry = unused.find(name);
  if (entry == unused.end()) {
    const bool is_harmless = std::ranges::count(kHarmless, plain(name)) > 0;
    entry = unused.size() < kMostNames ? unused.emplace(excerpt(name), UnusedField{0, is_harmless}).first
                                       : unused.emplace("...", UnusedField()).first;
  }
  ++entry->second.shapes;
}

void ShapeFields::read(std::string_view name, std::string_view value, UnusedFields& unused) {
  const std::string key = plain(name);
  if (const auto* flag = std::ranges::find(kFlags, key, &Flag::name); flag != kFlags.end()) {
    if (const std::optional<bool> is_set = parse_flag(value)) {
      this->*flag->field |= *is_set;
      return;
    }
  } else if (key == "rotation" && parse_number(value)) {
    degrees = parse_number(value).value_or(0);
    return;
  } else if ((key == "angle" || key == "theta") && parse_number(value).value_or(0) != 0) {
    doubtful = name;
  }
  count_unused(name, unused);
}

Draft::Draft(const DataOptions& data_options, Images need, const DataUse& data_use)
    : options(data_options), use(data_use), images(need), texts(options.encoding, problems) {
  if (options.path.empty()) throw InputError("no dataset is given; pass --data PATH or set data.path");
  path = normal_path(options.path);
  if (!is_file(path) && !is_folder(path)) throw InputError("{}: no such file or folder", options.path);
  folder = is_folder(path) ? path : parent_of(path);
  if (!options.images.empty() && !is_folder(resolve_path(folder, options.images))) {
    throw InputError("data.images: {} is not a folder", resolve_path(folder, options.images));
  }
}

void Draft::try_file(const std::string& file, const std::function<void()>& read) {
  try {
    read();
  } catch (const InputError& error) {
    problems.push_back({file, kInvalidAnnotation, cause_of(error, file)});
  }
}

int Draft::label_of(std::string_view name, const std::string& file) {
  std::string key(trim(name));
  if (const auto found = labels_.find(key); found != labels_.end()) return found->second;
  if (key.empty()) throw InputError("{}: has a class without a name", file);
  if (classes.size() == kMaxClasses)
    throw InputError("{}: is past the limit of {} classes", file, kMaxClasses);
  classes.push_back({.name = key});
  return labels_[std::move(key)] = static_cast<int>(classes.size()) - 1;
}

bool Draft::apply(const ShapeFields& fields, Object& object, ShapeCounts& counts) const {
  if (fields.deleted) {
    ++counts.deleted;
    return false;
  }
  if (fields.degrees != 0) add_corners(object, turned_corners(object, radians_of(fields.degrees)));
  object = rotated_bounds(std::move(object), radians_of(fields.degrees));
  if (fields.degrees != 0) ++counts.reshaped;
  if (!fields.doubtful.empty() && counts.doubtful++ == 0) counts.doubtful_field = fields.doubtful;
  // Writers mark difficult objects as crowds too, for pycocotools' sake, and crowds as `ignore`.
  object.crowd = fields.crowd && !fields.difficult && (fields.ignore || options.crowds != Crowds::kObjects);
  object.difficult = fields.difficult || (fields.ignore && !object.crowd);
  return true;
}

void Draft::note_shapes(const std::string& file, const ShapeCounts& counts) {
  if (counts.reshaped > 0 && use.rotated != ShapeUse::kNeeded) {
    note(file, "shape_as_box", "{} rotated boxes are read as their bounds; model.rotated=true learns them",
         counts.reshaped);
  }
  if (counts.deleted > 0)
    note(file, "deleted_shape", "{} shapes are marked as deleted; dropped", counts.deleted);
  if (counts.doubtful > 0) {
    note(file, "ambiguous_field",
         "{} boxes have an '{}', which is not applied, since its unit is unknown. If it turns the box about "
         "its centre, write it in degrees as 'rotation'",
         counts.doubtful, counts.doubtful_field);
  }
}

bool Draft::admits(const Object& object, size_t count, const std::string& file, const Where& where) {
  if (count > kMaxBoxesPerImage) {
    throw InputError("{}: {}: is past the limit of {} boxes an image", file, where(), kMaxBoxesPerImage);
  }
  const Box box = object.box();
  if (!std::isfinite(box.area())) {
    note(file, "invalid_box", "{}: the box is missing or not finite; dropped", where());
    return false;
  }
  if (box.width() > 0 && box.height() > 0) return true;
  note(file, "invalid_box", "{}: the box is flat or inverted ({:g} wide, {:g} high); dropped", where(),
       object.width, object.height);
  return false;
}

bool Draft::add_object(DraftImage& image, const Object& object, const Where& where) {
  if (!admits(object, ++image.boxes_seen, image.source, where)) return false;
  image.record.objects.push_back(object);
  return true;
}

void Draft::add_mask(Object& object, const std::string& file, const Where& where,
                     const std::function<Segmentation()>& read) {
  if (!use.reads_masks()) {
    unread_masks += object.ignored() ? 0 : 1;
    return;
  }
  try {
    Segmentation mask = read();
    const size_t flat =
        std::erase_if(mask.polygons, [](const Polygon& polygon) { return polygon.size() < 3; });
    if (flat > 0 && mask.polygons.empty()) throw InputError("its polygon has fewer than three corners");
    object.shape = with_mask(object.shape, std::move(mask));
  } catch (const InputError& error) {
    note(file, kInvalidMask, "{}: {}; only its box is learnt", where(), error.what());
  }
}

void Draft::add_keypoints(Object& object, const std::string& file, const Where& where,
                          const std::function<std::vector<double>()>& read) {
  if (use.keypoints == ShapeUse::kNone) {
    unread_keypoints += object.ignored() ? 0 : 1;
    return;
  }
  try {
    auto shape = object.shape ? std::make_shared<Shape>(*object.shape) : std::make_shared<Shape>();
    shape->keypoints = keypoints_of(read());
    object.shape = std::move(shape);
  } catch (const InputError& error) {
    note(file, kInvalidKeypoints, "{}: {}; its keypoints are not learnt", where(), error.what());
  }
}

void Draft::add_corners(Object& object, std::vector<Point> points) const {
  if (use.rotated == ShapeUse::kNone) return;
  auto shape = object.shape ? std::make_shared<Shape>(*object.shape) : std::make_shared<Shape>();
  shape->corners = std::move(points);
  object.shape = std::move(shape);
}

std::vector<DraftImage*> Draft::all_images() {
  std::vector<DraftImage*> all;
  for (auto& [name, split] : splits) {
    for (DraftImage& image : split.images) all.push_back(&image);
  }
  return all;
}

std::map<std::string, std::string> Draft::given_splits() const {
  std::map<std::string, std::string> given{
      {"train", options.train}, {"val", options.val}, {"test", options.test}};
  std::erase_if(given, [](const auto& entry) { return entry.second.empty(); });
  for (auto& [name, place] : given) {
    place = resolve_path(folder, place);
    if (!is_file(place) && !is_folder(place)) throw InputError("data.{}: {} does not exist", name, place);
  }
  return given;
}

int annotated_side(double value) {
  return value >= 1 && value <= 1e9 ? static_cast<int>(std::lround(value)) : 0;
}

}  // namespace frcnn
