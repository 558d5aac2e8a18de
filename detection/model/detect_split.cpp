#include "detection/model/detect_split.h"

#include <algorithm>
#include <deque>
#include <future>

#include "common/log.h"
#include "common/parallel.h"
#include "data/images.h"

namespace frcnn {

void read_ahead(size_t count, const std::function<cv::Mat(size_t)>& read,
                const std::function<bool(size_t, cv::Mat&)>& use) {
  const size_t window = std::clamp(usable_cores(), 2, 8);
  std::deque<std::future<cv::Mat>> pending;
  for (size_t index = 0; index < count; ++index) {
    while (pending.size() < std::min(window, count - index)) {
      pending.push_back(std::async(std::launch::async, read, index + pending.size()));
    }
    cv::Mat image = pending.front().get();
    pending.pop_front();
    if (!use(index, image)) return;
  }
}

std::vector<std::vector<Detection>> detect_split(const Detector& detector, const Split& split, int bit_depth,
                                                 const std::function<bool()>& keep_going) {
  std::vector<std::vector<Detection>> detections;
  read_ahead(
      split.images.size(), [&](size_t index) { return read_image(split.images[index], bit_depth); },
      [&](size_t index, const cv::Mat& rgb) {
        set_status_line(
            fmt::format("evaluating {}: image {} of {}", split.name, index + 1, split.images.size()));
        detections.push_back(detector.detect(rgb.data, {rgb.rows, rgb.cols}));
        return keep_going();
      });
  set_status_line("");
  return detections;
}

}  // namespace frcnn
