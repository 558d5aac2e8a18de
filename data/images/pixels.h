#pragma once

#include <opencv2/core/mat.hpp>

#include <string>

// The steps from a decoder's values to an upright picture of 8 bits, which images and videos share.

namespace frcnn {

// InputError naming `path` if a picture of this size is past the limits.
void require_size_within_limits(uint64_t width, uint64_t height, const std::string& path);

int orientation_in(std::string exif);  // 1 if the block gives none

// The EXIF orientation of a matrix that takes stored coordinates to shown ones by quarter turns and mirrors.
int orientation_of(const cv::Matx22d& shown_from_stored);
cv::Mat turn_upright(cv::Mat pixels, int orientation);

unsigned brightest_value(const cv::Mat& pixels);
int bits_needed(unsigned value);  // from 8, and even, as those of sensors are

// Whether `brightest` would be under a sixteenth of white, but is not 0.
bool is_almost_black(unsigned brightest, int bits);

// InputError naming `path` if values up to `brightest` would be clipped or almost black.
void require_fitting_depth(unsigned brightest, int bits, const std::string& path);

}  // namespace frcnn
