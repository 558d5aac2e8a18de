#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

// The bytes of an image file, from uint8 RGB. Each lies beside its decoder.

namespace frcnn {

std::string encode_jpeg(const cv::Mat& rgb, int quality);
std::string encode_png(const cv::Mat& rgb);

}  // namespace frcnn
