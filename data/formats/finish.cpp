#include "data/formats/finish.h"

#include <algorithm>
#include <optional>

#include "common/parallel.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/dataset/related_images.h"
#include "data/files/paths.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/masks.h"
#include "data/formats/support/points.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

bool is_known(ImageSize size) { return size.height > 0 && size.width > 0; }

bool boxes_fit(const ImageRecord& record, ImageSize size, double slack) {
  return std::ranges::all_of(record.objects, [&](const Object& box) {
    return box.x + box.width <= size.width * (1 + slack) && box.y + box.height <= size.height * (1 + slack);
  });
}

// Whether the boxes were drawn on an image whose width is the annotated height.
bool boxes_fit_only_turned(const ImageRecord& record) {
  return !boxes_fit(record, record.size, 0.05) &&
         boxes_fit(record, {record.size.width, record.size.height}, 0.01);
}

// Gives the image its file's size if none is annotated, and says what is amiss between the two.
std::optional<Problem> settle_size(DraftImage& image, const ImageHeader& header) {
  ImageRecord& record = image.record;
  const ImageSize upright = header.upright();
  if (!is_known(record.size)) record.size = upright;
  if (record.size == upright) return std::nullopt;
  if (record.size != header.stored) {
    return Problem{record.path, kSizeMismatch,
                   fmt::format("is {}x{}, but is annotated as {}x{}, so its boxes would be misplaced",
                               upright.width, upright.height, record.size.width, record.size.height)};
  }
  if (!image.boxes_are_upright && !boxes_fit_only_turned(record)) {
    return Problem{record.path, "exif_ignored",
                   "only its stored orientation fits the annotated size, and is used"};
  }
  record.size = upright;
  return Problem{record.path, "exif_applied",
                 "has its stored size annotated, but boxes on the upright picture; turned upright"};
}

std::vector<Problem> measure(DraftImage& image, const std::string& folder) {
  const std::string& path = image.record.path;
  if (image.location == Location::kUnknown) {
    const std::string_view source = relative_to(image.source, folder);
    if (image.rivals.empty()) return {{path, kMissingImage, fmt::format("is missing; {} names it", source)}};
    return {{path, kMissingImage,
             fmt::format("is missing; '{}' in {} could be {}", image.written, source, image.rivals)}};
  }
  try {
    const ImageHeader header = read_image_header(path);
    std::vector<Problem> problems = unread_parts(header, path);
    if (std::optional<Problem> problem = settle_size(image, header)) problems.push_back(std::move(*problem));
    return problems;
  } catch (const InputError& error) {
    return {{path, kUnreadableImage, cause_of(error, path)}};
  }
}

// A missing image is best named as lying among the others.
void place_missing_images(std::vector<DraftImage>& images) {
  const auto is_found = [](const DraftImage& image) { return image.location != Location::kUnknown; };
  const auto found = std::ranges::find_if(images, is_found);
  if (found == images.end()) return;
  for (DraftImage& image : images) {
    if (is_found(image) || name_of(image.written) != image.written) continue;
    std::string path = resolve_path(parent_of(found->record.path), image.written);
    if (!is_file(path)) image.record.path = std::move(path);
  }
}

void measure_all(Draft& draft, std::vector<DraftImage>& images) {
  place_missing_images(images);
  std::vector<std::vector<Problem>> found(images.size());
  parallel_for_each(images.size(),
                    [&](size_t index) { found[index] = measure(images[index], draft.folder); });
  for (std::vector<Problem>& problems : found)
    std::ranges::move(problems, std::back_inserter(draft.problems));
}

Object as_centred(const Object& box) { return Object::from_centre(box.x, box.y, box.width, box.height); }

bool all_boxes(const std::vector<DraftImage>& images, const std::function<bool(const Object&)>& holds) {
  return std::ranges::all_of(
      images, [&](const DraftImage& image) { return std::ranges::all_of(image.record.objects, holds); });
}

// Whether there are boxes and all lie at the first pixel, so that they must be shares of their images' sides.
bool boxes_are_relative(const std::vector<DraftImage>& images) {
  constexpr double kLargest = 1.5;
  const auto has_boxes = [](const DraftImage& image) { return !image.record.objects.empty(); };
  return std::ranges::any_of(images, has_boxes) && all_boxes(images, [](const Object& box) {
           return std::max(box.x + box.width, box.y + box.height) <= kLargest;
         });
}

// A converter that took YOLO's values for pixels has also taken their centres for corners. This moves such
// boxes to their corners. A file that could mean either is noted as invalid.
void settle_relative_corners(Draft& draft, std::vector<DraftImage>& images, DataFormat format) {
  const std::string& file = images.front().source;
  // A box that is drawn a little past the edge is no evidence for centres.
  const bool fits_as_corners =
      all_boxes(images, [](const Object& box) { return overhang(box, {1, 1}) <= 0.05; });
  const bool fits_as_centres =
      all_boxes(images, [](const Object& box) { return overhang(as_centred(box), {1, 1}) <= 0.01; });
  const bool are_centres = fits_as_centres && !fits_as_corners;
  // Where the file names its corners, boxes that fit only as centres are more likely broken.
  const bool leaves_it_open = format == DataFormat::kCoco || images.front().may_give_centres;
  if (leaves_it_open ? fits_as_corners == fits_as_centres : are_centres) {
    draft.note(file, kInvalidAnnotation,
               "its boxes are shares of the image, from a corner or from the centre; write them in pixels");
    return;
  }
  draft.note(file, "relative_boxes", "no box passes 1, so they are read as shares of the image's size{}",
             are_centres ? ", around their centres" : "");
  if (!are_centres) return;
  for (DraftImage& image : images) {
    for (Object& box : image.record.objects) {
      box.x -= box.width / 2;
      box.y -= box.height / 2;
    }
  }
}

void scale_to_pixels(ImageRecord& record) {
  const ImageSize size = is_known(record.size) ? record.size : ImageSize{1, 1};
  for (Object& object : record.objects) {
    object.scale(size.width, size.height);
    object.area = object.width * object.height;
  }
}

void hold_boxes_to_image(Draft& draft, DraftImage& image) {
  constexpr double kRoundingPixels = 0.05;
  const ImageSize size = image.record.size;
  std::erase_if(image.record.objects, [&](const Object& object) {
    const bool is_outside = clip(object.box(), size).area() <= 0;
    if (!is_outside && overhang(object, size) <= kRoundingPixels) return false;
    draft.note(image.source, is_outside ? "box_outside_image" : "box_past_edge",
               "[{:g}, {:g}, {:g}, {:g}] {} {} ({}x{}); {}", object.x, object.y, object.width, object.height,
               is_outside ? "lies outside" : "passes the edge of", name_of(image.record.path), size.width,
               size.height, is_outside ? "dropped" : "clipped for training");
    return is_outside;
  });
}

bool has_a_file_per_image(DataFormat format) {
  return format == DataFormat::kVoc || format == DataFormat::kLabelme || format == DataFormat::kDota;
}

// Formats without ids get them by name, so that neither the folder's place nor a list's order changes them.
void number_images(std::vector<DraftImage>& images, DataFormat format) {
  std::ranges::sort(images, {}, [&](const DraftImage& image) {
    const std::string_view path = has_a_file_per_image(format) ? image.source : image.record.path;
    if (format == DataFormat::kCvat || format == DataFormat::kCsv)
      return std::pair(std::string_view(image.written), path);
    return std::pair(has_a_file_per_image(format) ? stem_of(path) : name_of(path), path);
  });
  for (size_t index = 0; index < images.size(); ++index)
    images[index].record.id = {std::to_string(index + 1)};
}

Split finish_split(Draft& draft, const std::string& name, DataFormat format) {
  DraftSplit from = std::move(draft.splits.at(name));
  if (format != DataFormat::kCoco) number_images(from.images, format);
  if (draft.images == Images::kNeeded) measure_all(draft, from.images);
  const bool are_relative = format == DataFormat::kYolo || boxes_are_relative(from.images);
  if (are_relative && format != DataFormat::kYolo) settle_relative_corners(draft, from.images, format);
  Split split{.name = name};
  split.images.reserve(from.images.size());
  for (DraftImage& image : from.images) {
    if (are_relative) scale_to_pixels(image.record);
    if (draft.images == Images::kNotNeeded && image.boxes_are_upright &&
        boxes_fit_only_turned(image.record)) {
      std::swap(image.record.size.height, image.record.size.width);
    }
    settle_masks(draft, image);
    settle_points(draft, image);
    if (is_known(image.record.size)) {
      hold_boxes_to_image(draft, image);
    } else {
      image.record.size = draft.images == Images::kNeeded ? ImageSize{1, 1} : ImageSize{};
    }
    split.images.push_back(std::move(image.record));
  }
  const auto agrees = [&](const auto& entry) { return draft.classes[entry.first].id == entry.second; };
  if (!std::ranges::all_of(from.class_ids, agrees)) {
    draft.note(draft.path, "classes_aligned", "'{}' numbers the categories differently; aligned by name",
               name);
  }
  split.class_ids.resize(from.class_ids.empty() ? 0 : draft.classes.size());
  for (const auto& [label, id] : from.class_ids) split.class_ids[label] = id;
  return split;
}

void note_classes_never_learnt(Dataset& dataset, const Split& train, const std::string& path) {
  struct Counts {
    size_t all = 0;
    size_t ignored = 0;
    size_t crowds = 0;
  };
  std::vector<Counts> counts(dataset.classes.size());
  for (const ImageRecord& image : train.images) {
    for (const Object& object : image.objects) {
      Counts& own = counts[object.label];
      own = {own.all + 1, own.ignored + (object.ignored() ? 1 : 0), own.crowds + (object.crowd ? 1 : 0)};
    }
  }
  for (size_t label = 0; label < counts.size(); ++label) {
    const auto [all, ignored, crowds] = counts[label];
    if (all == 0 || ignored < all) continue;
    dataset.problems.push_back(
        {path, kClassNeverLearnt,
         fmt::format("'{}' would never be learnt: all {} of its boxes are {}", dataset.classes[label].name,
                     all,
                     crowds > 0 ? "crowds or difficult; data.crowds=objects takes crowds as objects"
                                : "marked difficult or ignore")});
  }
}

}  // namespace

bool needs_image_sizes(const Draft& draft) {
  const auto lacks_size = [](const DraftImage& image) { return !is_known(image.record.size); };
  return std::ranges::any_of(draft.splits, [&](const auto& entry) {
    return boxes_are_relative(entry.second.images) && std::ranges::any_of(entry.second.images, lacks_size);
  });
}

Dataset finish(Draft& draft, DataFormat format) {
  if (draft.splits.contains("train") && draft.splits.contains("all")) {
    for (const DraftImage& image : draft.splits["all"].images) {
      draft.note(image.source, "unused_file", "{} is in none of the splits", name_of(image.record.path));
    }
    draft.splits.erase("all");
  }
  settle_guesses(draft);
  Dataset dataset;
  dataset.format = format_name(format);
  dataset.classes = draft.classes;
  for (const char* name : kSplitNames) {
    if (!draft.splits.contains(name)) continue;
    if (draft.splits[name].images.empty()) {
      draft.note(draft.path, "empty_split", "'{}' has no images; left out", name);
    } else {
      dataset.splits.push_back(finish_split(draft, name, format));
    }
  }
  dataset.problems = std::move(draft.problems);
  if (has_a_file_per_image(format) || format == DataFormat::kCsv) {
    std::ranges::sort(draft.classes, {}, &ClassInfo::name);
    reorder_classes(dataset, draft.classes);
  }
  // A YOLO dataset has one list of names.
  if (format != DataFormat::kYolo) merge_spellings(dataset, draft.options, draft.use);
  choose_classes(dataset, draft.options, draft.use);
  settle_class_ids(dataset);
  if (!dataset.splits.empty() && draft.images == Images::kNeeded) {
    const Split& first = dataset.splits.front();
    if (first.name == "train" || first.name == "all") note_classes_never_learnt(dataset, first, draft.path);
    note_overlaps(dataset, draft.path, draft.options);
  }
  dataset.unused_fields = std::move(draft.unused_fields);
  dataset.skeleton = std::move(draft.skeleton);
  dataset.unread_masks = draft.unread_masks;
  dataset.unread_keypoints = draft.unread_keypoints;
  dataset.text_files = draft.texts.take_paths();
  return dataset;
}

}  // namespace frcnn
