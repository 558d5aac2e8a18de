#pragma once

#include <opencv2/core/mat.hpp>

#include <string>
#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

namespace frcnn {

// The one decoder of training, evaluation and serving: upright, uint8, RGB, contiguous. A 16-bit file is
// scaled so that 2^bit_depth - 1 becomes 255; a `bit_depth` of 0 means 16. InputError naming the file if it
// is missing, empty, truncated or too large, or if that scaling does not fit its values.
cv::Mat read_image(const std::string& path, int bit_depth);

// Likewise, in the frame of the record's boxes: an InputError also where the file has another size.
cv::Mat read_image(const ImageRecord& record, int bit_depth);

// An image that is about to be resized anyway.
struct InputImage {
  cv::Mat rgb;
  ImageSize full;  // which `rgb` has too, unless the image is huge

  ImageSize size() const { return {rgb.rows, rgb.cols}; }
  std::vector<Object> read_from_full(std::vector<Object> objects) const;
};

// `read_image`, but a huge image comes at a half, a quarter or an eighth of its sides: the least that is not
// below `scale` times its input size. With tiles it is never reduced.
InputImage read_input_image(const std::string& path, const InputOptions& input);
InputImage read_input_image(const ImageRecord& record, const InputOptions& input, double scale = 1);

// The bits that the split's 16-bit files use, for InputOptions::bit_depth; 16 if it has no such files.
int measure_bit_depth(const Split& split);

}  // namespace frcnn
