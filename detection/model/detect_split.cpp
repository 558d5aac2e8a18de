#include "detection/model/detect_split.h"

#include <algorithm>
#include <deque>
#include <future>

#include "common/log.h"
#include "common/parallel.h"

namespace frcnn {

void read_ahead(size_t count, const std::function<InputImage(size_t)>& read,
                const std::function<bool(size_t, InputImage&)>& use) {
  const size_t window = std::clamp(usable_cores(), 2, 8);
  std::deque<std::future<InputImage>> pending;
  for (size_t index = 0; index < count; ++index) {
    while (pending.size() < std::min(window, count - index)) {
      pending.push_back(std::async(std::launch::async, read, index + pending.size()));
    }
    InputImage image = pending.front().get();
    pending.pop_front();
    if (!use(index, image)) return;
  }
}

std::vector<Detection> detect_image(const Detector& detector, const InputImage& image) {
  std::vector<Detection> detections = detector.detect(image.rgb.data, image.size());
  for (Detection& detection : detections) detection.box = image.full_from_read(detection.box);
  return detections;
}

std::vector<std::vector<Detection>> detect_split(const Detector& detector, const Split& split,
                                                 const InputOptions& input,
                                                 const std::function<bool()>& keep_going) {
  std::vector<std::vector<Detection>> detections;
  read_ahead(
      split.images.size(), [&](size_t index) { return read_input_image(split.images[index], input); },
      [&](size_t index, const InputImage& image) {
        set_status_line(
            fmt::format("evaluating {}: image {} of {}", split.name, index + 1, split.images.size()));
        detections.push_back(detect_image(detector, image));
        return keep_going();
      });
  set_status_line("");
  return detections;
}

}  // namespace frcnn
