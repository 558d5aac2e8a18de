#pragma once

#include <opencv2/core/mat.hpp>

#include <vector>

#include "common/files.h"
#include "data/dataset/dataset.h"
#include "data/dataset/detection.h"

namespace frcnn {

// Lines and text grow with the image, as far as a box has room. A detection's caption lies at the top of its
// box and an object's at the bottom, so that both can be drawn on one image.
void draw_detections(cv::Mat& rgb, const std::vector<Detection>& detections,
                     const std::vector<ClassInfo>& classes);
void draw_objects(cv::Mat& rgb, const std::vector<Object>& objects, const std::vector<ClassInfo>& classes);

cv::Rect pixels_touched(const Box& box);

// The bytes of an image file in the format of `extension`, such as ".jpg". `quality` applies to JPEG.
std::string encode_image(const cv::Mat& rgb, const std::string& extension, int quality);

// Writes atomically, in the format of the file's extension. InputError if there is no such format. The file
// is marked as a drawing, with `note`.
void write_image(const fs::path& file, const cv::Mat& rgb, std::string_view note = {});

}  // namespace frcnn
