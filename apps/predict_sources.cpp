#include "apps/predict_sources.h"

#include <condition_variable>
#include <limits>

#include "common/error.h"
#include "common/log.h"
#include "common/signals.h"
#include "data/images/image_header.h"
#include "data/video/video.h"

namespace frcnn {
namespace {

using Use = std::function<bool(const Picture&, Findings)>;

Frame faulty(std::string fault) {
  Frame frame;
  frame.fault = std::move(fault);
  return frame;
}

Frame read_still(const Source& source, const InputOptions& input) {
  if (!source.fault.empty()) return faulty(source.fault);
  try {
    const InputImage image = read_input_image(source.path, input);
    for (const Problem& part : unread_parts(read_image_header(source.path), source.path))
      log_warning("{}: {}", source.path, part.message);
    return image;
  } catch (const InputError& error) {
    return faulty(error.what());
  }
}

// Lets the threads that read ahead take turns at one decoder. After the end, frames have no pixels.
class FramesInOrder {
 public:
  explicit FramesInOrder(VideoReader& video) : video_(video) {}

  Frame read(size_t index) {
    std::unique_lock lock(mutex_);
    turn_.wait(lock, [&] { return next_ == index; });
    ++next_;
    turn_.notify_all();
    if (std::exchange(has_ended_, true)) return {};
    try {
      const std::optional<VideoFrame> decoded = video_.next();
      if (!decoded) return {};
      has_ended_ = false;
      Frame frame({decoded->rgb, {decoded->rgb.rows, decoded->rgb.cols}});
      frame.seconds = decoded->seconds;
      return frame;
    } catch (const InputError& error) {
      return faulty(error.what());
    }
  }

 private:
  VideoReader& video_;
  std::mutex mutex_;
  std::condition_variable turn_;
  size_t next_ = 0;
  bool has_ended_ = false;
};

bool detect_in_video(const Detector& detector, const std::string& path, size_t source, const Use& use) {
  std::unique_ptr<VideoReader> video;
  try {
    video = read_video(path, detector.input().bit_depth);
  } catch (const InputError& error) {
    return use({source, faulty(error.what())}, {});
  }
  const double rate = video->frame_rate(), seconds = video->seconds();
  FramesInOrder frames(*video);
  bool goes_on = true;
  detect_frames(
      detector, {std::numeric_limits<size_t>::max(), [&](size_t index) { return frames.read(index); }},
      [&](size_t index, const Frame& frame, Findings found) {
        if (!frame.fault.empty()) goes_on = use({source, frame}, {});
        if (frame.rgb.empty()) return false;
        return goes_on =
                   use({source, frame, index, rate, seconds > 0 ? std::min(1.0, frame.seconds / seconds) : 0},
                       std::move(found));
      });
  return goes_on;
}

}  // namespace

void detect_in_sources(const Detector& detector, const std::vector<Source>& sources, const Use& use) {
  const auto is_video = [](const Source& source) { return source.fault.empty() && source.is_video; };
  bool goes_on = true;
  for (size_t first = 0, count = 0; goes_on && first < sources.size(); first += std::max<size_t>(count, 1)) {
    if (stop_signal() != 0) return;  // It may have come between two tiles, where `use` is not asked.
    const auto begin = sources.begin() + static_cast<ptrdiff_t>(first);
    count = std::find_if(begin, sources.end(), is_video) - begin;
    if (count == 0) goes_on = detect_in_video(detector, begin->path, first, use);
    detect_frames(detector,
                  {count, [&](size_t index) { return read_still(sources[first + index], detector.input()); }},
                  [&](size_t index, const Frame& frame, Findings found) {
                    return goes_on = use({first + index, frame}, std::move(found));
                  });
  }
}

}  // namespace frcnn
