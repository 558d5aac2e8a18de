#include "detection/eval/mask_overlap.h"

#include "common/error.h"
#include "data/files/paths.h"

namespace frcnn {
namespace {

Mask filled(const PixelBox& box) {
  std::vector<Run> runs;
  for (int x = box.x1; x < box.x2; ++x)
    runs.push_back({static_cast<uint16_t>(x), static_cast<uint16_t>(box.y1), static_cast<uint16_t>(box.y2)});
  return Mask(std::move(runs));
}

}  // namespace

ImageRecord with_masks_as_runs(ImageRecord image) {
  for (Object& object : image.objects) {
    const Segmentation* mask = mask_of(object.shape);
    if (mask != nullptr && mask->polygons.empty()) continue;
    object.crowd = object.crowd || mask == nullptr;
    object.shape = with_mask(
        object.shape,
        {.image = image.size, .runs = mask != nullptr ? mask->pixels() : filled(pixels_under(object.box()))});
  }
  return image;
}

void turn_masks_into_runs(SplitResults& results, const Split& split, const std::string& file) {
  for (size_t index = 0; index < results.size(); ++index) {
    const ImageRecord& image = split.images[index];
    for (Result& result : results[index]) {
      const Segmentation& mask = *result.shape->mask;
      if (!mask.polygons.empty()) {
        result.shape = with_mask(
            nullptr, {.image = image.size, .runs = Segmentation{image.size, mask.polygons}.pixels()});
      } else if (image.size.width > 0 && mask.image != image.size) {
        throw InputError("{}: detection {}: its mask is {}x{}, but {} is {}x{}", file, mask.id,
                         mask.image.width, mask.image.height, name_of(image.path), image.size.width,
                         image.size.height);
      }
    }
  }
}

double mask_iou(const Result& result, const Object& object) {
  const Mask &found = result.shape->mask->runs, &truth = object.shape->mask->runs;
  const int64_t shared = shared_area(found, truth);
  if (shared == 0) return 0;
  return static_cast<double>(shared) /
         static_cast<double>(object.crowd ? found.area() : found.area() + truth.area() - shared);
}

}  // namespace frcnn
