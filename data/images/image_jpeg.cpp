// Each of these needs the one before it.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <cstdlib>
#include <memory>

#include "common/error.h"
#include "data/files/limits.h"
#include "data/images/decoders.h"
#include "data/images/encode.h"
#include "data/images/pixels.h"

namespace frcnn {
namespace {

// libjpeg's state. Its callbacks leave through longjmp, so its functions must hold nothing with a destructor.
class Decoder {
 public:
  Decoder() {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = on_error;
    errors_.emit_message = on_warning;
    progress_.progress_monitor = on_progress;
    info_.client_data = this;
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&info_); }

  bool read_header(std::FILE* file, ImageHeader& header) {
    if (setjmp(exit_) != 0) return false;
    jpeg_create_decompress(&info_);
    jpeg_stdio_src(&info_, file);
    jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
    jpeg_read_header(&info_, TRUE);
    header.stored = {static_cast<int>(info_.image_height), static_cast<int>(info_.image_width)};
    header.is_read_in_one_pass = jpeg_has_multiple_scans(&info_) == 0;
    for (auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view bytes(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (!bytes.starts_with("Exif")) continue;
      header.orientation = orientation_in(std::string(bytes));
      break;
    }
    return true;
  }

  // Gives RGB, or CMYK with 255 for no ink.
  bool decode(std::string_view bytes, ImageSize size, int reduction, cv::Mat& pixels) {
    if (setjmp(exit_) != 0) return false;
    jpeg_create_decompress(&info_);
    info_.progress = &progress_;
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_read_header(&info_, TRUE);
    if (size != ImageSize{static_cast<int>(info_.image_height), static_cast<int>(info_.image_width)}) {
      fail("has changed while it was read");
    }
    // In one Huffman scan lost data is noticed as such, so a file that lacks only its end marker can pass.
    needs_end_marker_ = jpeg_has_multiple_scans(&info_) != 0 || info_.arith_code != 0;
    info_.out_color_space = info_.num_components == 4 ? JCS_CMYK : JCS_RGB;
    info_.scale_num = 1;
    info_.scale_denom = reduction;
    jpeg_start_decompress(&info_);
    pixels.create(static_cast<int>(info_.output_height), static_cast<int>(info_.output_width),
                  CV_8UC(info_.output_components));
    while (info_.output_scanline < info_.output_height) {
      JSAMPROW row = pixels.ptr(static_cast<int>(info_.output_scanline));
      jpeg_read_scanlines(&info_, &row, 1);
    }
    return true;
  }

  std::string cause() const {
    if (lacks_memory_) throw std::bad_alloc();
    return cause_ != nullptr ? cause_ : fmt::format("is corrupt: {}", message_.data());
  }

 private:
  static Decoder& of(j_common_ptr info) { return *static_cast<Decoder*>(info->client_data); }

  [[noreturn]] void fail(const char* cause) {
    cause_ = cause;
    std::longjmp(exit_, 1);
  }

  static void on_error(j_common_ptr info) {
    if (info->err->msg_code == JERR_OUT_OF_MEMORY) of(info).lacks_memory_ = true;
    info->err->format_message(info, of(info).message_.data());
    of(info).fail(nullptr);
  }

  static void on_warning(j_common_ptr info, int /*level*/) {
    const int code = info->err->msg_code;
    if (code == JWRN_HIT_MARKER || (code == JWRN_JPEG_EOF && of(info).needs_end_marker_)) {
      of(info).fail("is truncated");
    }
    if (code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC) on_error(info);
  }

  static void on_progress(j_common_ptr info) {
    if (of(info).info_.input_scan_number > kMaxJpegScans)
      of(info).fail("is past the limit on progressive scans");
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf exit_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
  const char* cause_ = nullptr;
  bool needs_end_marker_ = true;
  bool lacks_memory_ = false;
};

class Encoder {
 public:
  Encoder() {
    info_.err = jpeg_std_error(&errors_);
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(static_cast<Encoder*>(info->client_data)->exit_, 1);
    };
    info_.client_data = this;
  }
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() { jpeg_destroy_compress(&info_); }

  bool encode(const cv::Mat& rgb, int quality, std::FILE* out) {
    if (setjmp(exit_) != 0) return false;
    jpeg_create_compress(&info_);
    jpeg_stdio_dest(&info_, out);
    info_.image_width = rgb.cols;
    info_.image_height = rgb.rows;
    info_.input_components = 3;
    info_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&info_);
    jpeg_set_quality(&info_, quality, /*force_baseline=*/TRUE);
    jpeg_start_compress(&info_, TRUE);
    while (info_.next_scanline < info_.image_height) {
      auto* row = const_cast<JSAMPROW>(rgb.ptr(static_cast<int>(info_.next_scanline)));
      jpeg_write_scanlines(&info_, &row, 1);
    }
    jpeg_finish_compress(&info_);
    return true;
  }

 private:
  jpeg_compress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf exit_{};
};

cv::Mat rgb_from_cmyk(const cv::Mat& cmyk) {
  cv::Mat rgb(cmyk.size(), CV_8UC3);
  const uint8_t* from = cmyk.data;
  uint8_t* to = rgb.data;
  for (size_t left = cmyk.total(); left > 0; --left, from += 4, to += 3) {
    for (int channel = 0; channel < 3; ++channel) to[channel] = (from[channel] * from[3] + 127) / 255;
  }
  return rgb;
}

}  // namespace

ImageHeader read_jpeg_header(const std::string& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), std::fclose);
  if (!file) throw InputError("{}: cannot be read", path);
  Decoder decoder;
  ImageHeader header;
  if (!decoder.read_header(file.get(), header)) throw InputError("{}: {}", path, decoder.cause());
  return header;
}

cv::Mat decode_jpeg(std::string_view bytes, ImageSize size, int reduction, const std::string& path) {
  Decoder decoder;
  cv::Mat pixels;
  if (!decoder.decode(bytes, size, reduction, pixels)) throw InputError("{}: {}", path, decoder.cause());
  return pixels.channels() == 4 ? rgb_from_cmyk(pixels) : pixels;
}

// libjpeg's own buffer in memory cannot be freed safely after an error, so it writes to a stream.
std::string encode_jpeg(const cv::Mat& rgb, int quality) {
  char* bytes = nullptr;
  size_t size = 0;
  std::FILE* stream = open_memstream(&bytes, &size);
  if (stream == nullptr) throw std::bad_alloc();
  const bool is_encoded = Encoder().encode(rgb, quality, stream);
  const bool is_whole = std::fclose(stream) == 0 && is_encoded;
  const std::unique_ptr<char, void (*)(void*)> owned(bytes, std::free);
  if (!is_whole) throw RunError("an image of {} x {} cannot be encoded as JPEG", rgb.cols, rgb.rows);
  return {bytes, size};
}

}  // namespace frcnn
