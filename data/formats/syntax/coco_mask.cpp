#include "data/formats/syntax/coco_mask.h"

#include <algorithm>

#include "data/dataset/run_lengths.h"
#include "data/files/limits.h"
#include "data/formats/support/masks.h"

namespace frcnn {
namespace {

constexpr std::string_view kKey = "segmentation";

void read_runs(json::object runs, CocoMask& mask) {
  mask.is_runs = true;
  for (json::field field : runs) {
    const std::string_view key = field.unescaped_key();
    if (key == "size") append_numbers(field.value(), key, mask.size);
    if (key != "counts") continue;
    if (is_list(field.value())) {
      append_numbers(field.value(), key, mask.runs);
    } else {
      mask.runs = unpack_runs(scalar(field.value(), key).text);
    }
  }
}

// Some writers give a single polygon as bare numbers, or as a list of points.
void read_polygons(json::array parts, CocoMask& mask) {
  std::vector<double> bare;
  for (json::value part : parts) {
    if (is_list(part)) {
      append_numbers(part, kKey, mask.polygons.emplace_back());
    } else {
      bare.push_back(number(part, kKey));
    }
  }
  if (std::ranges::all_of(mask.polygons, [](const auto& values) { return values.size() == 2; })) {
    for (const std::vector<double>& point : mask.polygons)
      bare.insert(bare.end(), point.begin(), point.end());
    mask.polygons.clear();
  }
  mask.polygons.push_back(std::move(bare));
  std::erase_if(mask.polygons, std::ranges::empty);
}

}  // namespace

Segmentation CocoMask::checked() const {
  if (!fault.empty()) throw InputError("{}", fault);
  Segmentation mask;
  for (const std::vector<double>& values : polygons) mask.polygons.push_back(polygon_of(values));
  if (!is_runs) return mask;
  const auto is_side = [](double side) { return side >= 1 && side <= kMaxImageSide; };
  if (size.size() != 2 || !std::ranges::all_of(size, is_side))
    throw InputError("its runs have no 'size' of [height, width], each from 1 to {}", kMaxImageSide);
  mask.image = {static_cast<int>(size[0]), static_cast<int>(size[1])};
  mask.runs = mask_of_run_lengths(runs, mask.image);
  return mask;
}

CocoMask read_coco_mask(json::value value) {
  CocoMask mask;
  try {
    if (is_object(value)) {
      read_runs(value.get_object(), mask);
    } else if (is_list(value)) {
      read_polygons(value.get_array(), mask);
    }
  } catch (const InputError& error) {
    mask.fault = error.what();
  }
  return mask;
}

bool is_coco_mask(json::value value) {
  if (!is_list(value)) return is_object(value);
  for (json::value part : value.get_array()) {
    if (!is_list(part)) return true;
    if (json::array numbers = part.get_array(); !numbers.is_empty().value()) return true;
  }
  return false;
}

}  // namespace frcnn
