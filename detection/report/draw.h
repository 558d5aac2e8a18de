#pragma once

#include <opencv2/core/mat.hpp>

#include <vector>

#include "common/files.h"
#include "data/dataset/dataset.h"
#include "data/dataset/detection.h"

namespace frcnn {

constexpr int kDrawingQuality = 92;  // as JPEG

// A rotated box is drawn in place of the upright one, `limbs` are as in Skeleton, and masks are tinted in
// their class's colour. Lines and text grow with the image, as far as a box has room. A detection's caption
// lies at the top of its box and an object's at the bottom, so that both can be drawn on one image. Where
// captions would hide the image, a legend with the count of each class takes their place.
void draw_detections(cv::Mat& rgb, const std::vector<Detection>& detections,
                     const std::vector<ClassInfo>& classes, const std::vector<int>& limbs = {});
void draw_objects(cv::Mat& rgb, const std::vector<Object>& objects, const std::vector<ClassInfo>& classes,
                  const std::vector<int>& limbs = {});

// A detection's keypoint is drawn unless the model has hardly any idea of it, and a limb if both its ends
// are.
inline bool is_shown(const Keypoint& point) { return point.score >= 0.05F; }
std::vector<std::pair<Point, Point>> shown_limbs(const std::vector<Keypoint>& keypoints,
                                                 const std::vector<int>& limbs);

cv::Rect pixels_touched(const Box& box);

// Writes atomically, as the file's extension says: .jpg or .png. InputError for another. The file
// is marked as a drawing, with `note`.
void write_image(const fs::path& file, const cv::Mat& rgb, std::string_view note = {});

}  // namespace frcnn
