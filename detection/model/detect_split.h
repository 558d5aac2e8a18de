#pragma once

#include <functional>

#include "data/images.h"
#include "detection/model/detector.h"

namespace frcnn {

// Calls `use(i, read(i))` for each i below `count`, in order, while other threads read the next few.
// `use` returns whether to go on. An error of `read` is thrown when its image is due.
void read_ahead(size_t count, const std::function<InputImage(size_t)>& read,
                const std::function<bool(size_t, InputImage&)>& use);

// In pixels of the full image.
std::vector<Detection> detect_image(const Detector& detector, const InputImage& image);

// The detections in each image, with progress on a terminal. Once `keep_going` returns false the result ends
// early.
std::vector<std::vector<Detection>> detect_split(
    const Detector& detector, const Split& split, const InputOptions& input,
    const std::function<bool()>& keep_going = [] { return true; });

}  // namespace frcnn
