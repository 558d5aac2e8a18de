#include <png.h>

#include <algorithm>
#include <csetjmp>

#include "common/error.h"
#include "data/files/limits.h"
#include "data/images/decoders.h"
#include "data/images/encode.h"

namespace frcnn {
namespace {

// libpng's state. Its errors leave through longjmp, so `decode` must hold nothing with a destructor. The
// simplified API would apply the file's gamma, which viewers and other trainers ignore.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes)
      : unread_(bytes),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  bool decode(const std::optional<ImageSize>& expected, bool keeps_indices, cv::Mat& pixels) {
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) return false;
    png_set_read_fn(png_, this, on_read);
    png_read_info(png_, info_);
    const ImageSize size{static_cast<int>(png_get_image_height(png_, info_)),
                         static_cast<int>(png_get_image_width(png_, info_))};
    if (expected && size != *expected) png_error(png_, "it has changed while it was read");
    if (int64_t{size.height} * size.width > kMaxImagePixels) png_error(png_, "it is too large");
    if (keeps_indices && png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
      png_set_packing(png_);
    } else {
      png_set_expand(png_);  // a palette, a transparent colour, and grey of under 8 bits
      png_set_gray_to_rgb(png_);
    }
    png_set_swap(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    pixels.create(
        size.height, size.width,
        CV_MAKETYPE(png_get_bit_depth(png_, info_) == 16 ? CV_16U : CV_8U, png_get_channels(png_, info_)));
    for (int row = 0; row < passes * size.height; ++row)
      png_read_row(png_, pixels.ptr(row % size.height), nullptr);
    png_read_end(png_, nullptr);
    return true;
  }

  const std::string& cause() const { return cause_; }

 private:
  static void on_error(png_structp png, const char* message) {
    static_cast<Decoder*>(png_get_error_ptr(png))->cause_ = message;
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    std::string_view& unread = static_cast<Decoder*>(png_get_io_ptr(png))->unread_;
    if (count > unread.size()) png_error(png, "it ends too soon");
    std::copy_n(unread.begin(), count, out);
    unread.remove_prefix(count);
  }

  std::string_view unread_;
  std::string cause_;
  png_structp png_;
  png_infop info_;
};

cv::Mat decode(std::string_view bytes, std::optional<ImageSize> size, bool keeps_indices,
               const std::string& path) {
  if (bytes.rfind("IEND") == bytes.npos) throw InputError("{}: is truncated", path);
  Decoder decoder(bytes);
  cv::Mat pixels;
  if (!decoder.decode(size, keeps_indices, pixels))
    throw InputError("{}: is truncated or corrupt: {}", path, decoder.cause());
  return pixels;
}

std::string encode(const cv::Mat& pixels, const cv::Mat& palette) {
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<uint32_t>(pixels.cols),
                  .height = static_cast<uint32_t>(pixels.rows),
                  .format = palette.empty() ? PNG_FORMAT_RGB : PNG_FORMAT_RGB_COLORMAP,
                  .flags = PNG_IMAGE_FLAG_FAST,
                  .colormap_entries = static_cast<uint32_t>(palette.total())};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, /*convert_to_8_bit=*/0, pixels.data,
                                static_cast<png_int_32>(pixels.step[0]), palette.data) == 0)
    throw RunError("an image of {} x {} cannot be encoded as PNG: {}", pixels.cols, pixels.rows,
                   image.message);
  bytes.resize(size);
  return bytes;
}

}  // namespace

cv::Mat decode_png(std::string_view bytes, std::optional<ImageSize> size, const std::string& path) {
  return decode(bytes, size, /*keeps_indices=*/false, path);
}

cv::Mat decode_png_indices(std::string_view bytes, const std::string& path) {
  return decode(bytes, std::nullopt, /*keeps_indices=*/true, path);
}

std::string encode_png(const cv::Mat& rgb) { return encode(rgb, {}); }

std::string encode_indexed_png(const cv::Mat& indices, const cv::Mat& palette) {
  return encode(indices, palette);
}

}  // namespace frcnn
