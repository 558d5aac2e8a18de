#include "data/video/video.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <atomic>

#include "common/error.h"
#include "common/files.h"
#include "data/files/module.h"
#include "data/images/pixels.h"
#include "data/video/decoder.h"

namespace frcnn {
namespace {

constexpr Module kFfmpeg{"libfrcnn_ffmpeg.so", "videos need FFmpeg's libraries"};

std::atomic<bool> mutes_ffmpeg = false;

template <typename Function>
Function* ffmpeg_function(const char* name, const std::string& subject) {
  if (mutes_ffmpeg) kFfmpeg.function<decltype(frcnn_mute_log)>("frcnn_mute_log", subject)();
  return kFfmpeg.function<Function>(name, subject);
}

std::unique_ptr<VideoDecoder> decode_video(const std::string& path) {
  const InputFile readable(path);
  return std::unique_ptr<VideoDecoder>(
      ffmpeg_function<decltype(frcnn_decode_video)>("frcnn_decode_video", path)(path));
}

cv::Mat with_square_pixels(cv::Mat rgb, double pixel_width, const std::string& path) {
  const int64_t width = std::max<int64_t>(std::llround(rgb.cols * pixel_width), 1);
  require_size_within_limits(width, rgb.rows, path);
  if (width == rgb.cols) return rgb;
  cv::resize(rgb, rgb, {static_cast<int>(width), rgb.rows}, 0, 0,
             width < rgb.cols ? cv::INTER_AREA : cv::INTER_LINEAR);
  return rgb;
}

// What is left beyond quarter turns and mirrors is a turn within the frame, as in FFmpeg's player.
cv::Mat as_displayed(const cv::Mat& stored, const cv::Matx22d& shown_from_stored) {
  constexpr double kSineOfOneDegree = 0.01745;
  cv::Matx22d nearest;
  for (int index = 0; index < 4; ++index) {
    const bool is_transposed = std::abs(shown_from_stored(0, 1)) > std::abs(shown_from_stored(0, 0));
    const bool is_diagonal = index == 0 || index == 3;
    nearest.val[index] = is_diagonal == is_transposed ? 0 : std::copysign(1.0, shown_from_stored.val[index]);
  }
  cv::Mat upright = turn_upright(stored, orientation_of(nearest));
  const cv::Matx22d rest = shown_from_stored * nearest.t();
  if (std::abs(rest(0, 1)) < kSineOfOneDegree && std::abs(rest(1, 0)) < kSineOfOneDegree) return upright;
  const cv::Vec2d centre((upright.cols - 1) / 2.0, (upright.rows - 1) / 2.0);
  const cv::Vec2d shift = centre - rest * centre;
  cv::Mat turned;
  cv::warpAffine(upright, turned,
                 cv::Matx23d(rest(0, 0), rest(0, 1), shift[0], rest(1, 0), rest(1, 1), shift[1]),
                 upright.size());
  return turned;
}

class Player : public VideoReader {
 public:
  Player(const std::string& path, int bit_depth)
      : path_(path), bit_depth_(bit_depth == 0 ? 16 : bit_depth), decoder_(decode_video(path)) {}

  std::optional<VideoFrame> next() override {
    const std::optional<DecodedFrame> frame = decoder_->next();
    if (!frame) return std::nullopt;
    const int bits = frame->holds_counts ? std::min(frame->bits, bit_depth_) : frame->bits;
    if (frame->holds_counts) check_depth(brightest_value(frame->rgb), bits);
    const cv::Mat rgb = to_ordinary_colours(frame->rgb, bits, frame->colours);
    return VideoFrame{
        as_displayed(with_square_pixels(rgb, frame->pixel_width, path_), frame->shown_from_stored),
        frame->seconds};
  }

  double frame_rate() const override { return decoder_->frame_rate(); }
  double seconds() const override { return decoder_->seconds(); }

 private:
  // The brightest value of the whole video counts, so that it may fade or pass through a night.
  void check_depth(unsigned brightest, int bits) {
    brightest_ = std::max(brightest_, brightest);
    if (is_almost_black(brightest_, bits)) look_for_a_bright_frame(bits);
    require_fitting_depth(brightest_, bits, path_);
  }

  void look_for_a_bright_frame(int bits) {
    const std::unique_ptr<VideoDecoder> ahead = decode_video(path_);
    try {
      for (std::optional<DecodedFrame> frame; is_almost_black(brightest_, bits) && (frame = ahead->next());)
        brightest_ = std::max(brightest_, brightest_value(frame->rgb));
    } catch (const InputError&) {
      return;  // The frames before the damage decide.
    }
  }

  std::string path_;
  int bit_depth_;
  std::unique_ptr<VideoDecoder> decoder_;
  unsigned brightest_ = 0;
};

// Of the formats of video, only YUV4MPEG2 can begin without a control character.
bool is_text(std::string_view head) {
  const auto is_control = [](unsigned char letter) { return letter < ' ' && std::isspace(letter) == 0; };
  return std::ranges::none_of(head, is_control) && !head.starts_with("YUV4MPEG2");
}

}  // namespace

void mute_ffmpeg_log() { mutes_ffmpeg = true; }

bool holds_a_video(const std::string& path) {
  constexpr uint64_t kHeadBytes = 4096;
  const InputFile file(path);
  if (is_text(file.head(kHeadBytes))) return false;
  return ffmpeg_function<decltype(frcnn_holds_a_video)>("frcnn_holds_a_video", path)(path);
}

std::unique_ptr<VideoReader> read_video(const std::string& path, int bit_depth) {
  return std::make_unique<Player>(path, bit_depth);
}

std::unique_ptr<VideoWriter> write_video(const std::string& path, const std::string& name,
                                         double frame_rate) {
  return std::unique_ptr<VideoWriter>(
      ffmpeg_function<decltype(frcnn_write_video)>("frcnn_write_video", name)(path, name, frame_rate));
}

}  // namespace frcnn
