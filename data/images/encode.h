#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

// The bytes of an image file, from uint8 RGB. Each lies beside its decoder.

namespace frcnn {

std::string encode_jpeg(const cv::Mat& rgb, int quality);
std::string encode_png(const cv::Mat& rgb);

// From uint8 indices into a row of up to 256 RGB colours.
std::string encode_indexed_png(const cv::Mat& indices, const cv::Mat& palette);

}  // namespace frcnn
