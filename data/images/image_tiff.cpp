#include "data/images/image_tiff.h"

#include <opencv2/core.hpp>
#include <tiffio.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "common/error.h"
#include "common/files.h"
#include "data/files/limits.h"

namespace frcnn {
namespace {

using Tiff = std::unique_ptr<TIFF, decltype(&TIFFClose)>;

// A file in memory, as libtiff's callbacks see it.
struct Source {
  std::string& bytes;
  uint64_t at = 0;

  static Source& of(thandle_t handle) { return *static_cast<Source*>(handle); }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t count) {
    auto& [bytes, at] = of(handle);
    const size_t copied = at < bytes.size() ? bytes.copy(static_cast<char*>(out), count, at) : 0;
    at += copied;
    return static_cast<tmsize_t>(copied);
  }

  static tmsize_t write(thandle_t handle, void* in, tmsize_t count) {
    auto& [bytes, at] = of(handle);
    if (at > bytes.size() + 8) return -1;  // libtiff leaves no larger gap than to align a directory.
    bytes.resize(std::max<size_t>(bytes.size(), at + count));
    bytes.replace(std::exchange(at, at + count), count, static_cast<const char*>(in), count);
    return count;
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    auto& [bytes, at] = of(handle);
    return at = offset + (from == SEEK_SET ? 0 : (from == SEEK_CUR ? at : bytes.size()));
  }
};

template <typename Open>
Tiff open_quietly(const std::string& path, const Open& open) {
  [[maybe_unused]] static const auto handlers =
      std::pair(TIFFSetWarningHandler(nullptr), TIFFSetErrorHandler(nullptr));
  Tiff tiff(open(), TIFFClose);
  if (!tiff) throw InputError("{}: is truncated or corrupt", path);
  return tiff;
}

Tiff open_tiff(Source& source, const char* mode, const std::string& path) {
  return open_quietly(path, [&] {
    return TIFFClientOpen(
        "", mode, &source, Source::read, Source::write, Source::seek, [](thandle_t) { return 0; },
        [](thandle_t handle) -> toff_t { return Source::of(handle).bytes.size(); }, nullptr, nullptr);
  });
}

template <typename Value>
Value field(TIFF* tiff, uint32_t tag) {
  Value value = 0;
  TIFFGetFieldDefaulted(tiff, tag, &value);
  return value;
}

// A TIFF's pixels come in blocks: tiles, or strips of the whole width. Each holds all bands, or one.
class Blocks {
 public:
  Blocks(TIFF* tiff, const cv::Mat& rgb, const std::string& path)
      : tiff_(tiff),
        path_(path),
        is_tiled_(TIFFIsTiled(tiff) != 0),
        is_planar_(field<uint16_t>(tiff, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE),
        bands_(field<uint16_t>(tiff, TIFFTAG_SAMPLESPERPIXEL)),
        width_(is_tiled_ ? field<uint32_t>(tiff, TIFFTAG_TILEWIDTH) : rgb.cols),
        height_(is_tiled_ ? field<uint32_t>(tiff, TIFFTAG_TILELENGTH)
                          : std::min<int64_t>(field<uint32_t>(tiff, TIFFTAG_ROWSPERSTRIP), rgb.rows)),
        pixel_bytes_(static_cast<int64_t>(rgb.elemSize1()) * (is_planar_ ? 1 : bands_)) {
    const auto is_side = [](int64_t side) { return side >= 1 && side <= kMaxImageSide; };
    if (!is_side(width_) || !is_side(height_) ||
        width_ * height_ * pixel_bytes_ > 2 * int64_t{kMaxImageBytes}) {
      throw InputError("{}: is corrupt, or its strips or tiles are past the limit of {} bytes", path,
                       2 * kMaxImageBytes);
    }
    buffer_.create(static_cast<int>(height_), static_cast<int>(width_ * pixel_bytes_), CV_8U);
  }

  void copy_to(cv::Mat& rgb) {
    for (int64_t y = 0; y < rgb.rows; y += height_) {
      for (int64_t x = 0; x < rgb.cols; x += width_) {
        const cv::Rect block = cv::Rect(cv::Rect_<int64_t>(x, y, width_, height_)) & cv::Rect({}, rgb.size());
        for (int channel = 0; channel < 3; ++channel) {
          const int band = bands_ < 3 ? 0 : channel;
          if (channel == 0 || is_planar_) read(block, is_planar_ ? band : 0);
          copy_band(is_planar_ ? 0 : band, rgb(block), channel);
        }
      }
    }
  }

 private:
  void read(const cv::Rect& block, uint16_t plane) {
    const auto size = static_cast<tmsize_t>(buffer_.total());
    const tmsize_t got =
        is_tiled_ ? TIFFReadEncodedTile(tiff_, TIFFComputeTile(tiff_, block.x, block.y, 0, plane),
                                        buffer_.data, size)
                  : TIFFReadEncodedStrip(tiff_, TIFFComputeStrip(tiff_, block.y, plane), buffer_.data, size);
    if (got < block.height * width_ * pixel_bytes_) {
      throw InputError("{}: is truncated or corrupt, or has a compression that libtiff cannot read", path_);
    }
  }

  void copy_band(int band, cv::Mat target, int channel) const {
    const size_t size = target.elemSize1();
    for (int y = 0; y < target.rows; ++y) {
      const uint8_t* from = buffer_.ptr(y) + band * size;
      uint8_t* to = target.ptr(y) + channel * size;
      for (int x = 0; x < target.cols; ++x, from += pixel_bytes_, to += 3 * size) {
        to[0] = from[0];
        to[size - 1] = from[size - 1];
      }
    }
  }

  TIFF* tiff_;
  const std::string& path_;
  bool is_tiled_;
  bool is_planar_;
  int bands_;
  int64_t width_;
  int64_t height_;
  int64_t pixel_bytes_;
  cv::Mat buffer_;
};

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
  const Tiff tiff = open_quietly(path, [&] { return TIFFOpen(path.c_str(), "rmD"); });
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

void clear_tiff_orientation(std::string& bytes, const std::string& path) {
  Source source{bytes};
  const Tiff tiff = open_tiff(source, "r+m", path);
  if (TIFFSetField(tiff.get(), TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT) == 0 ||
      TIFFRewriteDirectory(tiff.get()) == 0)
    throw InputError("{}: is corrupt", path);
}

cv::Mat decode_tiff_bands(std::string& bytes, ImageSize size, const std::string& path) {
  Source source{bytes};
  const Tiff tiff = open_tiff(source, "rm", path);
  const auto number = [&](uint32_t tag) { return field<uint16_t>(tiff.get(), tag); };
  const int meaning = number(TIFFTAG_PHOTOMETRIC);
  const int bits = number(TIFFTAG_BITSPERSAMPLE);
  if (number(TIFFTAG_SAMPLESPERPIXEL) < 2 ||
      (meaning != PHOTOMETRIC_MINISBLACK && meaning != PHOTOMETRIC_RGB))
    return {};
  if ((bits != 8 && bits != 16) || number(TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT) return {};
  cv::Mat rgb(size.height, size.width, bits == 8 ? CV_8UC3 : CV_16UC3);
  Blocks(tiff.get(), rgb, path).copy_to(rgb);
  return rgb;
}

}  // namespace frcnn
