#include "data/formats/draft.h"

#include <cmath>

#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/shapes.h"

namespace frcnn {

Draft::Draft(const DataOptions& data_options, Images need)
    : options(data_options), images(need), texts(options.encoding, problems) {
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
  object = turned_bounds(object, radians_of(fields.degrees));
  if (fields.degrees != 0) ++counts.reshaped;
  if (!fields.doubtful.empty() && counts.doubtful++ == 0) counts.doubtful_field = fields.doubtful;
  // Writers mark difficult objects as crowds too, for pycocotools' sake, and crowds as `ignore`.
  object.crowd = fields.crowd && !fields.difficult && (fields.ignore || options.crowds != Crowds::kObjects);
  object.difficult = fields.difficult || (fields.ignore && !object.crowd);
  return true;
}

void Draft::note_shapes(const std::string& file, const ShapeCounts& counts) {
  if (counts.reshaped > 0) {
    note(file, "shape_as_box", "{} polygons, masks, ellipses or rotated boxes are read as their bounds",
         counts.reshaped);
  }
  if (counts.deleted > 0)
    note(file, "deleted_shape", "{} shapes are marked as deleted; dropped", counts.deleted);
  if (counts.doubtful > 0) {
    note(file, "ambiguous_field",
         "{} boxes have an '{}', which is not applied, since its unit is unknown. If it turns the box about "
         "its "
         "centre, write it in degrees as 'rotation'",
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

void Draft::add_object(DraftImage& image, const Object& object, const Where& where) {
  if (admits(object, ++image.boxes_seen, image.source, where)) image.record.objects.push_back(object);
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

std::string cause_of(const InputError& error, const std::string& file) {
  const std::string_view message = error.what();
  return std::string(message.starts_with(file + ": ") ? message.substr(file.size() + 2) : message);
}

}  // namespace frcnn
