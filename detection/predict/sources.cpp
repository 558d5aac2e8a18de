#include "detection/predict/sources.h"

#include <condition_variable>
#include <limits>

#include "common/error.h"
#include "common/log.h"
#include "data/images/image_header.h"
#include "data/video/video.h"

namespace frcnn {
namespace {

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
  FramesInOrder(VideoReader& video, int every) : video_(video), every_(every) {}

  Frame read(size_t index) {
    std::unique_lock lock(mutex_);
    turn_.wait(lock, [&] { return next_ == index; });
    ++next_;
    turn_.notify_all();
    if (std::exchange(has_ended_, true)) return {};
    try {
      std::optional<VideoFrame> decoded = video_.next();
      for (int skipped = 1; decoded && index > 0 && skipped < every_; ++skipped) decoded = video_.next();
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
  int every_;
  std::mutex mutex_;
  std::condition_variable turn_;
  size_t next_ = 0;
  bool has_ended_ = false;
};

void detect_in_video(const Detector& detector, const std::string& path, size_t source, int every,
                     const PictureUse& use, const std::stop_token& stop) {
  std::unique_ptr<VideoReader> video;
  try {
    video = read_video(path, detector.input().bit_depth);
  } catch (const InputError& error) {
    return use({source, faulty(error.what())}, {});
  }
  const double rate = video->frame_rate() / every, seconds = video->seconds();
  FramesInOrder frames(*video, every);
  const auto read = [&](size_t index) { return frames.read(index); };
  const auto use_frame = [&](size_t index, const Frame& frame, Findings found) {
    if (!frame.fault.empty()) use({source, frame}, {});
    if (frame.rgb.empty()) return false;
    use({source, frame, index * every, rate, seconds > 0 ? std::min(1.0, frame.seconds / seconds) : 0},
        std::move(found));
    return !stop.stop_requested();
  };
  detect_frames(detector, {std::numeric_limits<size_t>::max(), read}, use_frame, stop);
}

}  // namespace

void detect_in_sources(const Detector& detector, const std::vector<Source>& sources, int every,
                       const PictureUse& use, const std::stop_token& stop) {
  const auto is_video = [](const Source& source) { return source.fault.empty() && source.is_video; };
  // Each turn takes one video, or all of the images up to the next.
  for (size_t first = 0; first < sources.size() && !stop.stop_requested();) {
    const auto begin = sources.begin() + static_cast<ptrdiff_t>(first);
    const size_t images = std::find_if(begin, sources.end(), is_video) - begin;
    if (images == 0) detect_in_video(detector, begin->path, first, every, use, stop);
    const auto read = [&](size_t index) { return read_still(sources[first + index], detector.input()); };
    const auto use_image = [&](size_t index, const Frame& frame, Findings found) {
      use({first + index, frame}, std::move(found));
      return !stop.stop_requested();
    };
    detect_frames(detector, {images, read}, use_image, stop);
    first += std::max<size_t>(images, 1);
  }
}

}  // namespace frcnn
