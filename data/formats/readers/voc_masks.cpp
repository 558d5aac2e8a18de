#include "data/formats/readers/voc_masks.h"

#include <opencv2/core.hpp>

#include <algorithm>
#include <ranges>

#include "common/files.h"
#include "common/parallel.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/images/decoders.h"
#include "data/images/encode.h"
#include "data/images/mask_pixels.h"

namespace frcnn {
namespace {

constexpr int kVoid = 255;  // the index of borders and of what is not labelled

// The bits of the index go round the channels, from their highest bits down.
cv::Vec3b palette_colour(int index) {
  cv::Vec3b colour;
  for (int bit = 0; bit < 24; ++bit) colour[bit % 3] |= (index >> bit & 1) << (7 - bit / 3);
  return colour;
}

int packed(cv::Vec3b colour) { return colour[0] << 16 | colour[1] << 8 | colour[2]; }

int index_of(size_t number) { return static_cast<int>(number) + (number + 1 < kVoid ? 1 : 2); }

// By their index in a grey file or one with a palette, and else by their colour.
struct Regions {
  bool is_grey;
  std::map<int, Mask> masks;

  int value_of(int index) const { return is_grey ? index : packed(palette_colour(index)); }
};

Regions read_regions(const std::string& file, ImageSize& size) {
  if (read_image_header(file).format != ImageFormat::kPng) throw InputError("{}: is not a PNG", file);
  std::vector<cv::Mat> channels;
  cv::split(decode_png_indices(read_file(file, kMaxImageBytes), file), channels);
  size = {channels[0].rows, channels[0].cols};
  const auto is_like_red = [&](int channel) {
    return cv::norm(channels[0], channels[channel], cv::NORM_INF) == 0;
  };
  const bool has_palette = channels.size() == 1;
  const bool is_grey = has_palette || (is_like_red(1) && is_like_red(2)),
             has_void = channels[0].depth() == CV_8U;
  cv::Mat values;
  channels[0].convertTo(values, CV_32S);
  for (int channel = 1; channel < 3 && !is_grey; ++channel) {
    if (!has_void) throw InputError("{}: has colours of 16 bits", file);
    cv::add(values * 256, channels[channel], values, cv::noArray(), CV_32S);
  }
  Regions regions{is_grey, masks_by_value(values)};
  if (regions.masks.size() > kMaxBoxesPerImage)
    throw InputError("{}: has more colours than objects can have", file);
  // A file of black and white alone shows one object.
  if (has_void && (has_palette || !is_grey || regions.masks.size() > 1))
    regions.masks.erase(regions.value_of(kVoid));
  return regions;
}

Box box_of(const Mask& mask) {
  const cv::Rect2f rect = rect_of(mask.bounds());
  return {rect.x, rect.y, rect.x + rect.width, rect.y + rect.height};
}

// Tools other than the devkit number the regions in an order of their own, so the boxes have the last word.
// Returns the number of regions that fit none.
size_t hand_out(Regions regions, std::vector<Object>& objects, ImageSize size) {
  using Entry = std::map<int, Mask>::iterator;
  const auto give = [&](Object& object, Entry region) {
    object.shape = with_mask(object.shape, {.image = size, .runs = std::move(region->second)});
    regions.masks.erase(region);
  };
  const auto own_region = [&](size_t number) {
    return regions.masks.find(regions.value_of(index_of(number)));
  };
  const auto fits_its_number = [&](size_t number) {
    const auto region = own_region(number);
    return region != regions.masks.end() && mostly_inside(box_of(region->second), objects[number].box());
  };
  const bool is_in_order = std::ranges::count_if(std::views::iota(size_t{0}, objects.size()),
                                                 fits_its_number) == std::ssize(regions.masks);
  for (size_t number = 0; is_in_order && number < objects.size(); ++number) {
    if (const auto region = own_region(number); region != regions.masks.end()) give(objects[number], region);
  }
  std::vector<std::tuple<float, size_t, int>> pairs;
  for (size_t number = 0; number < objects.size(); ++number) {
    for (const auto& [value, mask] : regions.masks) {
      const Box bounds = box_of(mask), box = objects[number].box();
      if (mask_of(objects[number].shape) == nullptr && mostly_inside(bounds, box))
        pairs.emplace_back(iou(bounds, box), number, value);
    }
  }
  std::ranges::sort(pairs, std::greater());
  for (const auto& [overlap, number, value] : pairs) {
    if (mask_of(objects[number].shape) == nullptr && regions.masks.contains(value))
      give(objects[number], regions.masks.find(value));
  }
  return regions.masks.size();
}

std::string mask_file_of(const std::string& annotation) {
  constexpr std::string_view kFolder = "/Annotations/";
  const size_t at = annotation.rfind(kFolder);
  if (at == annotation.npos) return {};
  return fs::path(std::string(annotation).replace(at, kFolder.size(), "/SegmentationObject/"))
      .replace_extension("png");
}

}  // namespace

void read_voc_masks(Draft& draft) {
  std::vector<std::pair<DraftImage*, std::string>> files;
  for (DraftImage* image : draft.all_images()) {
    if (std::string file = mask_file_of(image->source); is_file(file))
      files.emplace_back(image, std::move(file));
  }
  if (!draft.use.reads_masks()) {
    for (const auto& [image, file] : files) draft.unread_masks += image->record.objects.size();
    return;
  }
  std::vector<std::string> faults(files.size());
  parallel_for_each(files.size(), [&](size_t index) {
    const auto& [image, file] = files[index];
    try {
      ImageSize size;
      Regions regions = read_regions(file, size);
      if (regions.masks.empty() && !image->record.objects.empty())
        throw InputError("{}: shows no object", file);
      if (const size_t left = hand_out(std::move(regions), image->record.objects, size); left > 0)
        faults[index] =
            fmt::format("{} of its regions lie in no box of {}; left out", left, name_of(image->source));
    } catch (const InputError& error) {
      faults[index] = cause_of(error, file) + "; only the image's boxes are learnt";
    }
  });
  for (size_t index = 0; index < files.size(); ++index) {
    if (!faults[index].empty()) draft.note(files[index].second, kInvalidMask, "{}", faults[index]);
  }
}

bool is_voc_mask_picture(const std::string& file) {
  return std::ranges::any_of(std::array{"/SegmentationObject/", "/SegmentationClass/"},
                             [&](const char* folder) {
                               const size_t at = file.rfind(folder);
                               return at != file.npos && is_folder(file.substr(0, at) + "/Annotations");
                             });
}

std::string encode_voc_masks(const ImageRecord& image, bool by_class) {
  const auto index_at = [&](size_t number) {
    return index_of(by_class ? image.objects[number].label : number);
  };
  bool fits_palette = true;
  for (size_t number = 0; number < image.objects.size(); ++number) fits_palette &= index_at(number) < kVoid;
  cv::Mat pixels = cv::Mat::zeros(image.size.height, image.size.width, fits_palette ? CV_8UC1 : CV_8UC3);
  for (size_t number = image.objects.size(); number-- > 0;) {
    const Segmentation* mask = mask_of(image.objects[number].shape);
    if (mask == nullptr || mask->runs.area() == 0) continue;
    const cv::Scalar value =
        fits_palette ? cv::Scalar(index_at(number)) : cv::Scalar(palette_colour(index_at(number)));
    pixels(rect_of(mask->runs.bounds())).setTo(value, bitmap_of(mask->runs));
  }
  if (!fits_palette) return encode_png(pixels);
  cv::Mat_<cv::Vec3b> palette(1, kVoid + 1);
  for (int index = 0; index <= kVoid; ++index) palette(index) = palette_colour(index);
  return encode_indexed_png(pixels, palette);
}

}  // namespace frcnn
