#include <opencv2/imgproc.hpp>
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <memory>

#include "common/error.h"
#include "common/files.h"
#include "data/files/limits.h"
#include "data/images/decoders.h"

namespace frcnn {
namespace {

using Tiff = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

// A file in memory, as libtiff's callbacks see it.
struct Source {
  std::string_view bytes;
  uint64_t at = 0;

  static Source& of(thandle_t handle) { return *static_cast<Source*>(handle); }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    auto& [bytes, at] = of(handle);
    const size_t copied = at < bytes.size() ? bytes.copy(static_cast<char*>(out), count, at) : 0;
    at += copied;
    return static_cast<tmsize_t>(copied);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    auto& [bytes, at] = of(handle);
    return at = offset + (from == SEEK_SET ? 0 : (from == SEEK_CUR ? at : bytes.size()));
  }
};

// From libtiff 4.5 on, a file has its own handlers for messages. Older releases have only those of the
// process, which are left alone, so their warnings reach stderr.
#if TIFFLIB_VERSION >= 20221213
auto quiet_options() {
  const auto drop = [](TIFF*, void*, const char*, const char*, va_list) { return 1; };
  std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                           TIFFOpenOptionsFree);
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), drop, nullptr);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), drop, nullptr);
  return options;
}
#define FRCNN_QUIETLY(open, ...) open##Ext(__VA_ARGS__, quiet_options().get())
#else
#define FRCNN_QUIETLY(open, ...) open(__VA_ARGS__)
#endif

Tiff opened(TIFF* tiff, const std::string& path) {
  if (tiff == nullptr) throw InputError("{}: is truncated or corrupt", path);
  return {tiff, TIFFClose};
}

Tiff open_tiff(Source& source, const std::string& path) {
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t { return Source::of(handle).bytes.size(); };
  return opened(FRCNN_QUIETLY(TIFFClientOpen, "", "rm", &source, Source::read, write, Source::seek, close,
                              size, nullptr, nullptr),
                path);
}

template <typename Value>
Value field(TIFF* tiff, uint32_t tag) {
  Value value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// From a band of `block`, whose pixels have `bands` values of `bits` each, to a channel of `rgb`.
void copy_band(const cv::Mat& block, int bits, int64_t bands, int band, cv::Mat rgb, int channel) {
  for (int y = 0; y < rgb.rows; ++y) {
    const uint8_t* from = block.ptr(y);
    for (int64_t x = 0, index = band; x < rgb.cols; ++x, index += bands) {
      if (bits == 8) {
        rgb.ptr(y)[3 * x + channel] = from[index];
        continue;
      }
      // libtiff gives 16 bits in the machine's byte order. Other depths are packed, the high bits first.
      const int64_t first = index * bits / 8, last = ((index + 1) * bits - 1) / 8;
      const uint32_t packed = from[first] << 16 | from[first + 1] << 8 | from[last];
      rgb.ptr<uint16_t>(y)[3 * x + channel] = bits == 16
                                                  ? from[first] | from[last] << 8
                                                  : packed >> (24 - bits - index * bits % 8) << (16 - bits);
    }
  }
}

[[noreturn]] void refuse_pixels(const std::string& path) {
  throw InputError("{}: is truncated or corrupt, or has a compression that libtiff cannot read", path);
}

// The number of bytes that `block` got.
tmsize_t read_block(TIFF* tiff, cv::Point corner, uint16_t plane, cv::Mat& block) {
  const auto size = static_cast<tmsize_t>(block.total());
  return TIFFIsTiled(tiff) != 0
             ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, corner.x, corner.y, 0, plane), block.data,
                                   size)
             : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, corner.y, plane), block.data, size);
}

// A TIFF's pixels come in blocks: tiles, or strips of the whole width. Each holds all bands, or one.
void read_bands(TIFF* tiff, cv::Mat& rgb, const std::string& path) {
  const bool is_tiled = TIFFIsTiled(tiff) != 0;
  const bool is_planar = field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  const int bands = field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL);
  const int64_t width = is_tiled ? field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : rgb.cols;
  const int64_t height = is_tiled ? field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
                                  : std::min<int64_t>(field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), rgb.rows);
  const int bits = field<uint16_t>(tiff, TIFFTAG_BITSPERSAMPLE);
  const int block_bands = is_planar ? 1 : bands;
  const int64_t row_bytes = (width * block_bands * bits + 7) / 8;
  const auto is_side = [](int64_t side) { return side >= 1 && side <= kMaxImageSide; };
  if (!is_side(width) || !is_side(height) || height * row_bytes > 2 * int64_t{kMaxImageBytes}) {
    throw InputError("{}: is corrupt, or its strips or tiles are past the limit of {} bytes", path,
                     2 * kMaxImageBytes);
  }

  cv::Mat block(static_cast<int>(height), static_cast<int>(row_bytes), CV_8U);
  for (int64_t y = 0; y < rgb.rows; y += height) {
    for (int64_t x = 0; x < rgb.cols; x += width) {
      const cv::Rect place = cv::Rect(cv::Rect_<int64_t>(x, y, width, height)) & cv::Rect({}, rgb.size());
      for (int channel = 0; channel < 3; ++channel) {
        const int band = bands < 3 ? 0 : channel;
        if ((channel == 0 || is_planar) &&
            read_block(tiff, place.tl(), is_planar ? band : 0, block) < place.height * row_bytes)
          refuse_pixels(path);
        copy_band(block, bits, block_bands, is_planar ? 0 : band, rgb(place), channel);
      }
    }
  }
}

// libtiff's own conversion, for a palette, YCbCr, CMYK, Lab, inverted grey and depths under 8 bits.
cv::Mat read_converted(TIFF* tiff, ImageSize size, const std::string& path) {
  cv::Mat pixels(size.height, size.width, CV_8UC4);
  std::array<char, 1024> reason{};  // of the size that libtiff prescribes
  TIFFRGBAImage image{};
  if (TIFFRGBAImageBegin(&image, tiff, /*stoponerr=*/1, reason.data()) == 0)
    throw InputError("{}: cannot be decoded: {}", path, reason.data());
  image.orientation = image.req_orientation = ORIENTATION_TOPLEFT;
  const int is_read = TIFFRGBAImageGet(&image, pixels.ptr<uint32_t>(), size.width, size.height);
  TIFFRGBAImageEnd(&image);
  if (is_read == 0) refuse_pixels(path);
  cv::cvtColor(pixels, pixels, cv::COLOR_RGBA2RGB);
  return pixels;
}

// The sensor's values lie in a directory below the preview's, or in Canon's CR2 where its header says.
bool is_camera_raw(TIFF* tiff, const ImageHeader& header, const std::string& path) {
  uint16_t below = 0;
  const uint64_t* offsets = nullptr;
  TIFFGetField(tiff, TIFFTAG_SUBIFD, &below, &offsets);
  return (header.is_preview && below > 0) || InputFile(path).read(8, 3) == "CR\2";
}

}  // namespace

ImageHeader read_tiff_header(const std::string& path) {
  constexpr int kMostCountedPages = 10'000;
  const Tiff tiff = opened(FRCNN_QUIETLY(TIFFOpen, path.c_str(), "rmD"), path);
  const auto number = [&](uint32_t tag) -> int { return field<uint16_t>(tiff.get(), tag); };
  const auto side = [&](uint32_t tag) {
    return static_cast<int>(std::min<uint32_t>(field<uint32_t>(tiff.get(), tag), INT32_MAX));
  };
  const int bands = number(TIFFTAG_SAMPLESPERPIXEL);
  const int bands_read = number(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_SEPARATED ? 4 : (bands < 3 ? 1 : 3);
  ImageHeader header{
      .format = ImageFormat::kTiff,
      .stored = {side(TIFFTAG_IMAGELENGTH), side(TIFFTAG_IMAGEWIDTH)},
      .bits = number(TIFFTAG_BITSPERSAMPLE) > 8 ? 16 : 8,
      .orientation = number(TIFFTAG_ORIENTATION),
      .extra_bands = std::max(bands - bands_read, 0),
      .is_preview = (side(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0};
  if (is_camera_raw(tiff.get(), header, path))
    throw InputError(
        "{}: is a camera's raw file, of which only a preview could be read; export it as JPEG or TIFF", path);
  for (int seen = 1; seen < kMostCountedPages && TIFFReadDirectory(tiff.get()) != 0; ++seen) {
    if ((side(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0) ++header.pages;
  }
  return header;
}

cv::Mat decode_tiff(std::string_view bytes, ImageSize size, const std::string& path) {
  Source source{bytes};
  const Tiff tiff = open_tiff(source, path);
  const auto number = [&](uint32_t tag) { return field<uint16_t>(tiff.get(), tag); };
  const int meaning = number(TIFFTAG_PHOTOMETRIC);
  const int bits = number(TIFFTAG_BITSPERSAMPLE);
  const int format = number(TIFFTAG_SAMPLEFORMAT);
  if (bits > 16 || (format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID)) {
    throw InputError("{}: has signed, 32-bit or floating-point pixels; save it with 8 or 16 unsigned bits",
                     path);
  }
  // Like OpenCV and Pillow, it does not invert grey of more than 8 bits.
  const bool is_as_stored = meaning == PHOTOMETRIC_MINISBLACK || meaning == PHOTOMETRIC_RGB ||
                            (meaning == PHOTOMETRIC_MINISWHITE && bits > 8);
  if (bits < 8 || !is_as_stored) return read_converted(tiff.get(), size, path);
  cv::Mat rgb(size.height, size.width, bits == 8 ? CV_8UC3 : CV_16UC3);
  read_bands(tiff.get(), rgb, path);
  return rgb;
}

}  // namespace frcnn
