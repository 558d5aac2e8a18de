#pragma once

#include <cmath>

#include "data/dataset/dataset.h"

// The texts of the files that LabelWriter lays out.
namespace frcnn {

inline double rounded(double pixels) { return std::round(pixels * 1000) / 1000; }

// Null for a plain box, and for a mask without a pixel.
inline const Mask* pixels_of(const Object& object) {
  const Segmentation* mask = mask_of(object.shape);
  return mask != nullptr && mask->runs.area() > 0 ? &mask->runs : nullptr;
}

std::string yolo_rows(const ImageRecord& image);
std::string yolo_description(const std::vector<std::string>& classes, const Skeleton& skeleton);

std::string voc_xml(const ImageRecord& image, const std::vector<std::string>& classes);
std::string cvat_xml(const std::vector<ImageRecord>& images, const std::vector<std::string>& classes,
                     const Skeleton& skeleton);

}  // namespace frcnn
