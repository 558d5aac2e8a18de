#pragma once

#include <opencv2/core/mat.hpp>

#include <optional>
#include <string>

#include "data/images/colours.h"
#include "data/video/video.h"

// What the module that holds FFmpeg offers.

namespace frcnn {

// Cropped and deinterlaced, with all else that the stream states about it.
struct DecodedFrame {
  cv::Mat rgb;                // uint8 for 8 bits, or else uint16
  int bits = 8;               // of white
  bool holds_counts = false;  // a sensor's, which may use fewer bits than they are stored in
  Colours colours;
  double pixel_width = 1;  // over a pixel's height
  cv::Matx22d shown_from_stored = cv::Matx22d::eye();
  double seconds = 0;
};

// As VideoReader.
class VideoDecoder {
 public:
  virtual ~VideoDecoder() = default;

  virtual std::optional<DecodedFrame> next() = 0;
  virtual double frame_rate() const = 0;
  virtual double seconds() const = 0;
};

extern "C" void frcnn_mute_log();
extern "C" bool frcnn_holds_a_video(const std::string& path);
extern "C" VideoDecoder* frcnn_decode_video(const std::string& path);
extern "C" VideoWriter* frcnn_write_video(const std::string& path, const std::string& name,
                                          double frame_rate);

}  // namespace frcnn
