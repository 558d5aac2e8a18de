#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "data/images/drawing_mark.h"
#include "data/video/decoder.h"
#include "data/video/ffmpeg.h"

namespace frcnn::ffmpeg {
namespace {

constexpr int kTicksPerSecond = 60000;

// Black bars give it this width over height.
cv::Mat with_bars(const cv::Mat& rgb, double shape) {
  const int across = std::max(cvRound(rgb.rows * shape) - rgb.cols, 0);
  const int down = std::max(cvRound(rgb.cols / shape) - rgb.rows, 0);
  if (across == 0 && down == 0) return rgb;
  cv::Mat framed;
  cv::copyMakeBorder(rgb, framed, down / 2, down - down / 2, across / 2, across - across / 2,
                     cv::BORDER_CONSTANT);
  return framed;
}

class Writer : public VideoWriter {
 public:
  Writer(const std::string& path, std::string name, double frame_rate)
      : name_(std::move(name)), frame_rate_(frame_rate) {
    AVFormatContext* file = nullptr;
    require(avformat_alloc_output_context2(&file, nullptr, "mp4", nullptr));
    file_.reset(file);
    require(avio_open(&file->pb, url_of(path).c_str(), AVIO_FLAG_WRITE));
    require(av_dict_set(&file->metadata, "comment", kDrawingComment, 0));
  }

  void add(const VideoFrame& frame) override {
    if (!encoder_) {
      first_size_ = frame.rgb.size();
      begin(first_size_.width + first_size_.width % 2, first_size_.height + first_size_.height % 2);
    }
    const cv::Mat rgb = with_bars(frame.rgb, first_size_.aspectRatio());
    require(av_frame_make_writable(picture_.get()));
    scaler_.reset(sws_getCachedContext(scaler_.release(), rgb.cols, rgb.rows, AV_PIX_FMT_RGB24,
                                       picture_->width, picture_->height, encoder_->pix_fmt, SWS_BICUBIC,
                                       nullptr, nullptr, nullptr));
    require(scaler_ ? 0 : AVERROR(ENOSYS));
    const std::array<const uint8_t*, 4> planes{rgb.data};
    const std::array<int, 4> steps{static_cast<int>(rgb.step)};
    require(sws_scale(scaler_.get(), planes.data(), steps.data(), 0, rgb.rows, picture_->data,
                      picture_->linesize));
    picture_->pts = std::max<int64_t>(std::llround(frame.seconds * kTicksPerSecond), picture_->pts + 1);
    encode(picture_.get());
  }

  void finish() override {
    encode(nullptr);
    require(av_write_trailer(file_.get()));
    require(avio_closep(&file_->pb));
  }

 private:
  void require(int status) const {
    if (status < 0) throw RunError("{}: cannot be written: {}", name_, words_for(status));
  }

  // H.264 where FFmpeg was built with it, and otherwise MPEG-4.
  void begin(int width, int height) {
    const AVCodec* codec = avcodec_find_encoder(file_->oformat->video_codec);
    stream_ = avformat_new_stream(file_.get(), codec);
    encoder_.reset(avcodec_alloc_context3(codec));
    encoder_->width = picture_->width = width;
    encoder_->height = picture_->height = height;
    picture_->format = encoder_->pix_fmt = AV_PIX_FMT_YUV420P;
    encoder_->colorspace = AVCOL_SPC_SMPTE170M;  // which the scaler gives
    encoder_->time_base = stream_->time_base = {1, kTicksPerSecond};
    encoder_->framerate = av_d2q(frame_rate_, kTicksPerSecond);
    encoder_->bit_rate = std::llround(0.2 * width * height * frame_rate_);
    encoder_->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
    AVDictionary* options = nullptr;
    av_dict_parse_string(&options, "preset=veryfast:crf=20", "=", ":", 0);
    const int status = avcodec_open2(encoder_.get(), codec, &options);
    av_dict_free(&options);
    require(status);
    require(avcodec_parameters_from_context(stream_->codecpar, encoder_.get()));
    require(avformat_write_header(file_.get(), nullptr));
    require(av_frame_get_buffer(picture_.get(), 0));
    picture_->pts = -1;
  }

  void encode(const AVFrame* picture) {
    require(avcodec_send_frame(encoder_.get(), picture));
    int status = 0;
    while ((status = avcodec_receive_packet(encoder_.get(), packet_.get())) >= 0) {
      packet_->duration =
          std::llround(kTicksPerSecond / frame_rate_);  // Without it the last frame is not shown.
      av_packet_rescale_ts(packet_.get(), encoder_->time_base, stream_->time_base);
      require(av_interleaved_write_frame(file_.get(), packet_.get()));
    }
    if (status != AVERROR(EAGAIN) && status != AVERROR_EOF) require(status);
  }

  std::string name_;
  double frame_rate_;
  cv::Size first_size_;
  Owned<AVFormatContext> file_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext> encoder_;
  Owned<SwsContext> scaler_;
  Owned<AVFrame> picture_{av_frame_alloc()};
  Owned<AVPacket> packet_{av_packet_alloc()};
};

}  // namespace
}  // namespace frcnn::ffmpeg

frcnn::VideoWriter* frcnn::frcnn_write_video(const std::string& path, const std::string& name,
                                             double frame_rate) {
  return new ffmpeg::Writer(path, name, frame_rate);
}
