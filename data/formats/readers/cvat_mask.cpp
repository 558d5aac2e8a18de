#include "data/formats/readers/cvat_mask.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "data/files/limits.h"
#include "data/formats/syntax/text_file.h"
#include "data/images/mask_pixels.h"

namespace frcnn {

Mask read_cvat_runs(std::string_view rle, const Object& box) {
  if (std::max({std::abs(box.x), std::abs(box.y), box.width, box.height}) > kMaxImageSide ||
      box.width * box.height > kMaxImagePixels)
    throw InputError("its mask of {:g}x{:g} at ({:g}, {:g}) fits no image", box.width, box.height, box.x,
                     box.y);
  cv::Mat bitmap = cv::Mat::zeros(cvRound(box.height), cvRound(box.width), CV_8U);
  const auto pixels = static_cast<int64_t>(bitmap.total());
  int64_t covered = 0;
  for (uint8_t value = 0; const std::string& text : split(rle, ',')) {
    const std::optional<int64_t> length = parse_integer(trim(text));
    if (!length || *length < 0)
      throw InputError("its 'rle' has '{}', which is no length", excerpt(trim(text)));
    if (*length > pixels - covered)
      throw InputError("its 'rle' covers more than the {} pixels of its box", pixels);
    std::fill_n(bitmap.data + covered, *length, value);
    covered += *length;
    value ^= 1;
  }
  if (covered < pixels) throw InputError("its 'rle' covers {} pixels, where its box has {}", covered, pixels);
  return mask_of_bitmap(bitmap, {cvRound(box.x), cvRound(box.y)});
}

std::string write_cvat_runs(const Mask& mask) {
  const cv::Mat bitmap = bitmap_of(mask);
  const uint8_t *next = bitmap.data, *end = next + bitmap.total();
  std::vector<std::string> lengths;
  for (uint8_t other = 1; next != end; other ^= 1) {
    const uint8_t* start = std::exchange(next, std::find(next, end, other));
    lengths.push_back(std::to_string(next - start));
  }
  return join(lengths, ", ");
}

}  // namespace frcnn
