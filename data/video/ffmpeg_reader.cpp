extern "C" {
#include <libavutil/avstring.h>
#include <libavutil/opt.h>
}

#include <algorithm>

#include "common/error.h"
#include "data/files/limits.h"
#include "data/video/ffmpeg_frames.h"

namespace frcnn::ffmpeg {
namespace {

bool is_named_as_video(const std::string& path) {
  const AVOutputFormat* named = av_guess_format(nullptr, path.c_str(), nullptr);
  return named != nullptr && named->video_codec != AV_CODEC_ID_NONE && (named->flags & AVFMT_NOFILE) == 0;
}

// A name only settles a doubt. By its name alone, FFmpeg would take a text or any .bin file for a video.
const AVInputFormat* probe(AVIOContext* bytes, const std::string& path, int& score) {
  const AVInputFormat* format = nullptr;
  score = av_probe_input_buffer2(bytes, &format, is_named_as_video(path) ? path.c_str() : "", nullptr, 0, 0);
  // JPEGs in a row never score high, and the other reader of them takes the whole file into memory.
  if (score > 0 && av_match_name(format->name, "jpeg_pipe,mjpeg") != 0) return av_find_input_format("mjpeg");
  if (score <= (is_named_as_video(path) ? 0 : AVPROBE_SCORE_RETRY)) return nullptr;
  return (format->flags & AVFMT_NOFILE) == 0 ? format : nullptr;
}

bool is_of_stills(const AVInputFormat& format) {
  const std::string_view name = format.name;
  return name.ends_with("_pipe") || name == "mjpeg" || name == "ico";
}

// Motion JPEG is one JPEG after another. So is a photo with a preview or a gain map, which MPF announces.
bool has_a_second_picture(AVFormatContext* file) {
  const auto read = [&] {
    const Owned<AVPacket> packet(av_packet_alloc());
    return av_read_frame(file, packet.get()) < 0 ? ""
                                                 : std::string(packet->data, packet->data + packet->size);
  };
  const std::string first = read();
  const bool has_mpf = first.find(std::string_view("MPF\0", 4)) < UINT16_MAX * 2;
  return first.starts_with("\xff\xd8") && !has_mpf && read().starts_with("\xff\xd8");
}

// A file, opened as what its contents show. It cannot make FFmpeg open another file or an address.
class Input {
 public:
  explicit Input(const std::string& path) {
    AVIOContext* bytes = nullptr;
    status_ = avio_open(&bytes, url_of(path).c_str(), AVIO_FLAG_READ);
    if (status_ < 0) return;
    bytes_.reset(bytes);
    int score = 0;
    const AVInputFormat* format = probe(bytes, path, score);
    status_ = AVERROR_INVALIDDATA;
    if (format == nullptr) return;
    has_known_format_ = score == AVPROBE_SCORE_MAX || is_named_as_video(path);
    AVFormatContext* file = avformat_alloc_context();
    if (file == nullptr) throw std::bad_alloc();
    file->pb = bytes;
    file->protocol_whitelist = av_strdup("none");
    status_ = avformat_open_input(&file, "", format, nullptr);
    file_.reset(file);
  }

  int status() const { return status_; }                       // negative if it could not be opened
  bool has_known_format() const { return has_known_format_; }  // beyond doubt, even if it is damaged
  AVFormatContext* file() const { return file_.get(); }

  // Its moving picture, which is not the cover of a piece of music. Null if it has none.
  AVStream* find_picture() const {
    if (avformat_find_stream_info(file(), nullptr) < 0) return nullptr;
    const int index = av_find_best_stream(file(), AVMEDIA_TYPE_VIDEO, -1, -1, nullptr, 0);
    AVStream* stream = index < 0 ? nullptr : file_->streams[index];
    return stream != nullptr && (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) == 0 ? stream : nullptr;
  }

 private:
  Owned<AVIOContext> bytes_;
  Owned<AVFormatContext> file_;
  int status_ = 0;
  bool has_known_format_ = false;
};

class Decoder : public VideoDecoder {
 public:
  explicit Decoder(const std::string& path)
      : path_(path),
        input_(path),
        file_(input_.file()),
        stream_(find_stream()),
        converter_(file_, stream_, path) {
    const AVCodecParameters& stated = *stream_->codecpar;
    const AVCodec* codec = avcodec_find_decoder(stated.codec_id);
    if (codec == nullptr)
      throw InputError("{}: FFmpeg has no decoder for its codec, {}", path_,
                       avcodec_get_name(stated.codec_id));
    if (int64_t{stated.width} * stated.height > kMaxImagePixels)
      throw InputError("{}: is {}x{}, and the limit is {} pixels", path_, stated.width, stated.height,
                       kMaxImagePixels);
    decoder_.reset(avcodec_alloc_context3(codec));
    require(avcodec_parameters_to_context(decoder_.get(), &stated));
    decoder_->thread_count = 0;
    decoder_->max_pixels = kMaxImagePixels;
    decoder_->flags |= AV_CODEC_FLAG_UNALIGNED;  // Otherwise it rounds a crop at the left.
    require(avcodec_open2(decoder_.get(), codec, nullptr));
  }

  std::optional<DecodedFrame> next() override {
    Owned<AVFrame> frame;
    while (!(frame = deinterlacer_.pop()) && !is_drained_) {
      is_drained_ = !decode();
      require(deinterlacer_.push(is_drained_ ? nullptr : frame_.get()));
    }
    if (frame) {
      DecodedFrame decoded = converter_.convert(*frame);
      decoded.seconds = time_of(frame->best_effort_timestamp);
      return decoded;
    }
    // Some formats just end, wherever they are cut.
    if (fault_.empty() && seconds() - packets_end_ > std::max(0.25, 3 / frame_rate()))
      fault_ = fmt::format("it ends after {:.2f} of its {:.2f} seconds", packets_end_, seconds());
    if (fault_.empty() && ends_inside_a_packet()) fault_ = "it ends in the middle of a packet";
    if (fault_.empty() && first_break_) fault_ = "some of its packets were lost";
    if (fault_.empty() && frames_ == 0) fault_ = "it has no picture";
    if (!fault_.empty())
      throw InputError("{}: is truncated or damaged, and gave {} frames: {}", path_, frames_, fault_);
    return std::nullopt;
  }

  double frame_rate() const override {
    const AVRational rate = av_guess_frame_rate(file_, stream_, nullptr);
    return rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 25;
  }

  double seconds() const override {
    // Of a truncated AVI, FFmpeg shortens the duration, but not the count of frames.
    if (has_format("avi")) return static_cast<double>(stream_->nb_frames) * av_q2d(stream_->time_base);
    const bool is_declared =
        file_->duration > 0 && file_->duration_estimation_method == AVFMT_DURATION_FROM_STREAM;
    return is_declared ? static_cast<double>(file_->duration) / AV_TIME_BASE : 0;
  }

 private:
  void require(int status) const {
    if (status < 0) throw InputError("{}: cannot be read as a video: {}", path_, words_for(status));
  }

  bool has_format(std::string_view name) const { return name == file_->iformat->name; }

  AVStream* find_stream() const {
    require(input_.status());
    AVStream* stream = input_.find_picture();
    require(stream != nullptr ? 0 : AVERROR_STREAM_NOT_FOUND);
    return stream;
  }

  void note_fault(int status) {
    if (status < 0 && status != AVERROR_EOF && fault_.empty()) fault_ = words_for(status);
  }

  // Fills `frame_`. False at the end.
  bool decode() {
    for (int status; (status = avcodec_receive_frame(decoder_.get(), frame_.get())) != AVERROR_EOF;) {
      if (status >= 0) {
        if (frame_->decode_error_flags != 0) note_fault(AVERROR_INVALIDDATA);
        return true;
      }
      if (status != AVERROR(EAGAIN)) note_fault(status);
      if (!feed()) break;
    }
    return false;
  }

  // Gives the decoder a packet, or the end. False once that has been given.
  bool feed() {
    while (!has_ended_) {
      av_packet_unref(packet_.get());
      const int status = av_read_frame(file_, packet_.get());
      note_fault(status);
      has_ended_ = status < 0;
      if (has_ended_) return avcodec_send_packet(decoder_.get(), nullptr) >= 0;
      const int64_t end = std::max({packet_->pts, packet_->dts, int64_t{0}}) + packet_->duration;
      packets_end_ = std::max(
          packets_end_, static_cast<double>(end) * av_q2d(file_->streams[packet_->stream_index]->time_base));
      if (packet_->stream_index != stream_->index) continue;
      if (packet_->pos >= 0) last_bytes_ = {packet_->pos, packet_->pos + packet_->size};
      note_fault(is_usable(*packet_) ? avcodec_send_packet(decoder_.get(), packet_.get())
                                     : AVERROR_INVALIDDATA);
      return true;
    }
    return false;
  }

  // MPEG-TS marks the packets before any break in its counting: where some were lost, but also where
  // recordings were joined, which the jump of the next stamps shows.
  bool is_usable(const AVPacket& packet) {
    constexpr int kMarkedBeforeAJoin = 3;
    const bool is_marked = (packet.flags & AV_PKT_FLAG_CORRUPT) != 0;
    if (!has_format("mpegts")) return !is_marked;
    ++packets_;
    if (is_marked && !first_break_) first_break_ = packets_;
    if (packet.dts == AV_NOPTS_VALUE) return true;
    const int64_t before = std::exchange(last_packet_stamp_, packet.dts);
    if (first_break_ && packets_ - *first_break_ <= kMarkedBeforeAJoin && before != AV_NOPTS_VALUE &&
        jumps(before, packet.dts))
      first_break_.reset();
    return true;
  }

  double seconds_between(int64_t from, int64_t to) const {
    return (static_cast<double>(to) - static_cast<double>(from)) * av_q2d(stream_->time_base);
  }

  bool jumps(int64_t from, int64_t to) const {
    constexpr double kLongestGap = 10;  // seconds, as in FFmpeg's tools
    const bool may_skip = (file_->iformat->flags & AVFMT_TS_DISCONT) != 0;
    return to < from || (may_skip && seconds_between(from, to) > kLongestGap);
  }

  // These two formats state no length, but their packets have one size.
  bool ends_inside_a_packet() const {
    const int64_t size = avio_size(file_->pb);
    if (has_format("yuv4mpegpipe")) return last_bytes_.second < size;
    int64_t unit = 0;
    if (has_format("mpegts")) av_opt_get_int(file_, "ts_packetsize", AV_OPT_SEARCH_CHILDREN, &unit);
    return unit > 0 && size % unit != 0 && (size - last_bytes_.first) % unit != 0;
  }

  // Where recordings were joined, the stamps jump, and the time goes on.
  double time_of(int64_t stamp) {
    const int64_t before = std::exchange(last_stamp_, stamp);
    if (stamp == AV_NOPTS_VALUE || before == AV_NOPTS_VALUE || jumps(before, stamp)) {
      seconds_ = run_start_ = frames_ == 0 ? 0 : seconds_ + 1 / frame_rate();
      run_stamp_ = stamp;
    } else {
      seconds_ = run_start_ + seconds_between(run_stamp_, stamp);
    }
    ++frames_;
    return seconds_;
  }

  std::string path_;
  Input input_;
  AVFormatContext* file_;
  AVStream* stream_;
  FrameConverter converter_;
  Owned<AVCodecContext> decoder_;
  Deinterlacer deinterlacer_;
  Owned<AVPacket> packet_{av_packet_alloc()};
  Owned<AVFrame> frame_{av_frame_alloc()};
  int64_t frames_ = 0;
  int64_t last_stamp_ = AV_NOPTS_VALUE;
  int64_t run_stamp_ = 0;  // of the first frame since the last jump
  double run_start_ = 0;   // its time
  double seconds_ = 0;
  double packets_end_ = 0;                  // of any stream, in seconds
  std::pair<int64_t, int64_t> last_bytes_;  // where the last packet of the picture begins and ends
  int64_t packets_ = 0;
  int64_t last_packet_stamp_ = AV_NOPTS_VALUE;
  std::optional<int64_t> first_break_;  // the number of a packet
  bool has_ended_ = false;
  bool is_drained_ = false;
  std::string fault_;
};

}  // namespace
}  // namespace frcnn::ffmpeg

void frcnn::frcnn_mute_log() { av_log_set_level(AV_LOG_QUIET); }

bool frcnn::frcnn_holds_a_video(const std::string& path) {
  const ffmpeg::Input input(path);
  if (input.status() < 0) return input.has_known_format();  // Reading it reports the damage.
  if (ffmpeg::is_of_stills(*input.file()->iformat)) return ffmpeg::has_a_second_picture(input.file());
  return input.find_picture() != nullptr;
}

frcnn::VideoDecoder* frcnn::frcnn_decode_video(const std::string& path) { return new ffmpeg::Decoder(path); }
