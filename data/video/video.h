#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <optional>
#include <string>

namespace frcnn {

struct VideoFrame {
  cv::Mat rgb;     // as a player shows it; uint8, contiguous
  double seconds;  // from the first frame
};

class VideoReader {
 public:
  virtual ~VideoReader() = default;

  // Nothing at the end. A damaged or truncated video gives the frames that can be decoded, and then an
  // InputError.
  virtual std::optional<VideoFrame> next() = 0;
  virtual double frame_rate() const = 0;
  virtual double seconds() const = 0;  // as its header says; 0 if it does not
};

// Writes MP4, marked as a drawing. Every frame is fitted into the size of the first, made even. Failures are
// RunErrors.
class VideoWriter {
 public:
  virtual ~VideoWriter() = default;

  virtual void add(const VideoFrame& frame) = 0;
  virtual void finish() = 0;
};

// Silences FFmpeg once it is loaded. Its demuxers and scaler know only a log level for the whole process, so
// this is for a program to call, and no library does.
void mute_ffmpeg_log();

// By its contents. A damaged video is one; a single picture, sound, a text or a playlist is not. InputError
// if the file cannot be opened, or FFmpeg is missing.
bool holds_a_video(const std::string& path);

// InputError if it is none. `bit_depth` is that of `read_image`, for grey or RGB of over 8 bits and any
// of 16.
std::unique_ptr<VideoReader> read_video(const std::string& path, int bit_depth);
// `name` stands for the file in errors.
std::unique_ptr<VideoWriter> write_video(const std::string& path, const std::string& name, double frame_rate);

}  // namespace frcnn
