#include <opencv2/core.hpp>

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "data/video/ffmpeg.h"
#include "data/video/video.h"

namespace frcnn::ffmpeg {
namespace {

// Clockwise, by which a phone's picture becomes upright.
int quarter_turns(const AVStream& stream) {
#if LIBAVCODEC_VERSION_MAJOR >= 61
  const AVPacketSideData* entry = av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  const uint8_t* matrix = entry != nullptr ? entry->data : nullptr;
#else
  const uint8_t* matrix = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
  const double degrees =
      matrix != nullptr ? av_display_rotation_get(reinterpret_cast<const int32_t*>(matrix)) : 0;
  return std::isfinite(degrees) ? static_cast<int>(std::lround(-degrees / 90) & 3) : 0;
}

class Reader : public VideoReader {
 public:
  explicit Reader(std::string path) : path_(std::move(path)) {
    av_log_set_level(AV_LOG_QUIET);
    AVFormatContext* file = nullptr;
    require(avformat_open_input(&file, url_of(path_).c_str(), nullptr, nullptr));
    file_.reset(file);
    require(avformat_find_stream_info(file, nullptr));
    const AVCodec* codec = nullptr;
    stream_ = file->streams[require(av_find_best_stream(file, AVMEDIA_TYPE_VIDEO, -1, -1, &codec, 0))];
    decoder_.reset(avcodec_alloc_context3(codec));
    require(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar));
    decoder_->thread_count = 0;
    require(avcodec_open2(decoder_.get(), codec, nullptr));
  }

  std::optional<VideoFrame> next() override {
    for (int status; (status = avcodec_receive_frame(decoder_.get(), frame_.get())) != AVERROR_EOF;) {
      if (status >= 0) return convert();
      if (status != AVERROR(EAGAIN)) note_fault(status);
      if (!feed()) break;
    }
    // Some formats just end, wherever they are cut.
    if (fault_.empty() && seconds() - packets_end_ > std::max(0.25, 3 / frame_rate()))
      fault_ = fmt::format("it ends after {:.2f} of its {:.2f} seconds", packets_end_, seconds());
    if (fault_.empty() && frames_ == 0) fault_ = "it has no picture";
    if (!fault_.empty())
      throw InputError("{}: is truncated or damaged, and gave {} frames: {}", path_, frames_, fault_);
    return std::nullopt;
  }

  double frame_rate() const override {
    const AVRational rate = av_guess_frame_rate(file_.get(), stream_, nullptr);
    return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 25;
  }

  double seconds() const override {
    // Of a truncated AVI, FFmpeg shortens the duration, but not the count of frames.
    if (std::string_view(file_->iformat->name) == "avi")
      return static_cast<double>(stream_->nb_frames) * av_q2d(stream_->time_base);
    const bool is_declared =
        file_->duration > 0 && file_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
    return is_declared ? static_cast<double>(file_->duration) / AV_TIME_BASE : 0;
  }

 private:
  int require(int status) const {
    if (status < 0) throw InputError("{}: cannot be read as a video: {}", path_, words_for(status));
    return status;
  }

  void note_fault(int status) {
    if (status < 0 && status != AVERROR_EOF && fault_.empty()) fault_ = words_for(status);
  }

  // Gives the decoder a packet, or the end. False once that has been given.
  bool feed() {
    while (!has_ended_) {
      av_packet_unref(packet_.get());
      const int status = av_read_frame(file_.get(), packet_.get());
      note_fault(status);
      has_ended_ = status < 0;
      if (has_ended_) return avcodec_send_packet(decoder_.get(), nullptr) >= 0;
      const int64_t end = std::max({packet_->pts, packet_->dts, int64_t{0}}) + packet_->duration;
      packets_end_ = std::max(
          packets_end_, static_cast<double>(end) * av_q2d(file_->streams[packet_->stream_index]->time_base));
      if (packet_->stream_index != stream_->index) continue;
      const bool is_cut = (packet_->flags & AV_PKT_FLAG_CORRUPT) != 0;
      note_fault(is_cut ? AVERROR_INVALIDDATA : avcodec_send_packet(decoder_.get(), packet_.get()));
      return true;
    }
    return false;
  }

  VideoFrame convert() {
    const AVFrame& frame = *frame_;
    if (frame.decode_error_flags != 0) note_fault(AVERROR_INVALIDDATA);
    scaler_.reset(sws_getCachedContext(scaler_.release(), frame.width, frame.height,
                                       static_cast<AVPixelFormat>(frame.format), frame.width, frame.height,
                                       AV_PIX_FMT_RGB24, SWS_BICUBIC, nullptr, nullptr, nullptr));
    require(scaler_ ? 0 : AVERROR(ENOSYS));
    const int* colours = sws_getCoefficients(frame.colorspace);
    sws_setColorspaceDetails(scaler_.get(), colours, frame.color_range == AVCOL_RANGE_JPEG ? 1 : 0, colours,
                             1, 0, 1 << 16, 1 << 16);
    // The scaler writes whole vectors, past the end of a row.
    const cv::Mat padded(frame.height + 1, (frame.width + 63) / 64 * 64, CV_8UC3);
    const std::array<uint8_t*, 4> planes{padded.data};
    const std::array<int, 4> steps{static_cast<int>(padded.step)};
    require(
        sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, planes.data(), steps.data()));
    cv::Mat rgb = padded(cv::Rect(0, 0, frame.width, frame.height)).clone();
    if (const int turns = quarter_turns(*stream_); turns > 0)
      cv::rotate(rgb, rgb, cv::ROTATE_90_CLOCKWISE + turns - 1);

    const int64_t stamp = frame.best_effort_timestamp;
    if (frames_++ == 0) {
      first_stamp_ = stamp;
    } else if (stamp == AV_NOPTS_VALUE || first_stamp_ == AV_NOPTS_VALUE) {
      seconds_ += 1 / frame_rate();
    } else {
      seconds_ = static_cast<double>(stamp - first_stamp_) * av_q2d(stream_->time_base);
    }
    return {rgb, seconds_};
  }

  std::string path_;
  Owned<AVFormatContext> file_;
  AVStream* stream_ = nullptr;
  Owned<AVCodecContext> decoder_;
  Owned<SwsContext> scaler_;
  Owned<AVPacket> packet_{av_packet_alloc()};
  Owned<AVFrame> frame_{av_frame_alloc()};
  int64_t frames_ = 0;
  int64_t first_stamp_ = 0;
  double seconds_ = 0;
  double packets_end_ = 0;  // of any stream, in seconds
  bool has_ended_ = false;
  std::string fault_;
};

}  // namespace
}  // namespace frcnn::ffmpeg

frcnn::VideoReader* frcnn::frcnn_read_video(const std::string& path) { return new ffmpeg::Reader(path); }
