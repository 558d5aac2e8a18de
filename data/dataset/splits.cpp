#include "data/dataset/splits.h"

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/dataset/corners.h"
#include "data/dataset/folder_names.h"
#include "data/dataset/holdout.h"
#include "data/dataset/keypoints.h"
#include "data/dataset/related_images.h"
#include "data/files/digest.h"
#include "data/files/limits.h"
#include "data/files/listing.h"

namespace frcnn {
namespace {

Split* find_split(Dataset& dataset, std::string_view name) {
  const auto found = std::ranges::find(dataset.splits, name, &Split::name);
  return found == dataset.splits.end() ? nullptr : &*found;
}

std::string split_names(const Dataset& dataset) {
  std::vector<std::string> names(dataset.splits.size());
  std::ranges::transform(dataset.splits, names.begin(), &Split::name);
  return join(names, ", ");
}

void require_an_image_file(const Dataset& dataset, const DataOptions& options) {
  size_t images = 0;
  for (const Split& split : dataset.splits) images += split.images.size();
  const auto missing =
      static_cast<size_t>(std::ranges::count(dataset.problems, kMissingImage, &Problem::kind));
  if (missing == 0 || missing < images) return;
  const std::string path = normal_path(options.path);
  const std::vector<std::string> files =
      is_folder(path) ? list_files(path, kMaxFolderDepth) : list_files(std::string(parent_of(path)), 1);
  const auto other = std::ranges::find_if(files, has_image_extension);
  throw InputError("{}: none of its {} images was found, such as {}; {}, or set data.images to their folder",
                   options.path, images, name_of(dataset.splits.front().images.front().path),
                   other == files.end()
                       ? "add them"
                       : fmt::format("the folder has others, such as {}. Give both sides the same names",
                                     name_of(*other)));
}

bool has_usable_box(const ImageRecord& image) {
  return !std::ranges::all_of(image.objects, &Object::ignored);
}

size_t count_shapes(const Split& split, bool (*counts)(const SharedShape&)) {
  size_t count = 0;
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) count += !object.ignored() && counts(object.shape) ? 1 : 0;
  }
  return count;
}

}  // namespace

void leave_out_other_splits(Dataset& dataset, Split& all) {
  std::set<std::string_view> elsewhere;
  for (const Split& split : dataset.splits) {
    if (&split == &all) continue;
    for (const ImageRecord& image : split.images) elsewhere.insert(image.path);
  }
  const size_t count =
      std::erase_if(all.images, [&](const ImageRecord& image) { return elsewhere.contains(image.path); });
  if (count > 0) log_info("{} images are not trained on, since another split has them", count);
}

void ensure_train_and_val(Dataset& dataset, const DataOptions& options) {
  require_an_image_file(dataset, options);
  Split* train = find_split(dataset, "train");
  if (train == nullptr) {
    train = dataset.splits.size() == 1 ? &dataset.splits.front() : find_split(dataset, "all");
    if (train == nullptr) {
      throw InputError("{}: has no 'train' split, only {}; set data.train", options.path,
                       split_names(dataset));
    }
    if (train->name != "all") log_info("'{}' is the only split, and is used as 'train'", train->name);
    train->name = "train";
    leave_out_other_splits(dataset, *train);
  }
  leave_out_held_files(dataset, options);
  if (std::ranges::none_of(train->images, has_usable_box)) {
    const auto dropped = std::ranges::find_if(dataset.problems, [](const Problem& problem) {
      return problem.kind == kEmptyLabels || problem.kind == kClassNeverLearnt ||
             problem.message.ends_with("dropped");
    });
    throw InputError("{}: the training images have no boxes to learn from{}", options.path,
                     dropped == dataset.problems.end()
                         ? ""
                         : fmt::format(" ({}: {})", name_of(dropped->file), printable(dropped->message)));
  }
  if (find_split(dataset, "val") != nullptr) return;
  Split val = take_holdout(*train, options);
  dataset.splits.insert(dataset.splits.begin() + (train - dataset.splits.data()) + 1, std::move(val));
}

const Split& select_split(const Dataset& dataset, const std::string& name) {
  if (name.empty() && dataset.splits.size() == 1) return dataset.splits.front();
  const std::string wanted = name.empty() ? "val" : name;
  for (const Split& split : dataset.splits) {
    if (split.name == wanted || split.name == split_named(wanted)) return split;
  }
  throw InputError("the dataset has no split '{}', only {}; choose one with --split", wanted,
                   split_names(dataset));
}

std::string fingerprint(const Split& split) {
  Digest digest;
  for (const ImageRecord& image : split.images) {
    digest.add_text(name_of(image.path)).add_number(image.size.height).add_number(image.size.width);
    for (const Object& object : image.objects) {
      for (const double value : {object.x, object.y, object.width, object.height}) {
        digest.add_number(std::bit_cast<uint64_t>(value));
      }
      digest.add_number(object.label).add_number(object.ignored() ? 1 : 0);
    }
  }
  return fmt::format("{:016x}", digest.value());
}

std::string fingerprint_of_masks(const Split& split) {
  Digest digest;
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) {
      const Segmentation* mask = mask_of(object.shape);
      digest.add_number(mask != nullptr ? 1 + mask->polygons.size() : 0);
      if (mask == nullptr) continue;
      for (const Polygon& polygon : mask->polygons) {
        for (const Point at : polygon)
          digest.add_number(std::bit_cast<uint64_t>(at.x)).add_number(std::bit_cast<uint64_t>(at.y));
      }
      for (const Run run : mask->runs.runs())
        digest.add_number(uint64_t{run.x} << 32 | uint64_t{run.top} << 16 | run.bottom);
    }
  }
  return fmt::format("{:016x}", digest.value());
}

std::string fingerprint_of_points(const Split& split) {
  Digest digest;
  const auto add = [&](Point at) {
    digest.add_number(std::bit_cast<uint64_t>(at.x)).add_number(std::bit_cast<uint64_t>(at.y));
  };
  const Shape none;
  for (const ImageRecord& image : split.images) {
    for (const Object& object : image.objects) {
      const Shape& shape = object.shape ? *object.shape : none;
      digest.add_number(shape.keypoints.size()).add_number(shape.corners.size());
      for (const Keypoint& point : shape.keypoints) add(point.score > 0 ? point.at : Point{HUGE_VAL, 0});
      // In float, since the last bits of a sine differ between machines.
      for (const Point corner : shape.corners)
        add({static_cast<float>(corner.x), static_cast<float>(corner.y)});
    }
  }
  return fmt::format("{:016x}", digest.value());
}

size_t count_masks(const Split& split) {
  return count_shapes(split, [](const SharedShape& shape) { return mask_of(shape) != nullptr; });
}

size_t count_poses(const Split& split) { return count_shapes(split, is_pose); }

size_t count_rotated_boxes(const Split& split) { return count_shapes(split, has_corners); }

}  // namespace frcnn
