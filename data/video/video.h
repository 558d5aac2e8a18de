#pragma once

#include <opencv2/core/mat.hpp>

#include <memory>
#include <optional>
#include <string>

namespace frcnn {

struct VideoFrame {
  cv::Mat rgb;     // upright, uint8, contiguous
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

// Writes MP4, marked as a drawing. Every frame gets the size of the first, made even. Failures are RunErrors.
class VideoWriter {
 public:
  virtual ~VideoWriter() = default;

  virtual void add(const VideoFrame& frame) = 0;
  virtual void finish() = 0;
};

bool is_video_name(const std::string& path);

std::unique_ptr<VideoReader> read_video(const std::string& path);  // InputError if it is none
// `name` stands for the file in errors.
std::unique_ptr<VideoWriter> write_video(const std::string& path, const std::string& name, double frame_rate);

// The same, as the module that holds FFmpeg has them.
extern "C" VideoReader* frcnn_read_video(const std::string& path);
extern "C" VideoWriter* frcnn_write_video(const std::string& path, const std::string& name,
                                          double frame_rate);

}  // namespace frcnn
