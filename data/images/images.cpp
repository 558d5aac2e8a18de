#include "data/images/images.h"

#include <malloc.h>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <bit>
#include <condition_variable>
#include <mutex>

#include "common/error.h"
#include "common/files.h"
#include "common/parallel.h"
#include "data/files/limits.h"
#include "data/images/decoders.h"
#include "data/images/geometry.h"
#include "data/images/image_header.h"
#include "data/images/pixels.h"

namespace frcnn {
namespace {

int64_t pixel_count(ImageSize size) { return int64_t{size.height} * size.width; }

// What decoding takes beside the result. 0 for images that are not huge, which need no turn.
uint64_t decoding_bytes(const ImageHeader& header) {
  if (pixel_count(header.stored) <= kHugeImagePixels) return 0;
  const int bytes_a_pixel = header.is_read_in_one_pass ? 1 : header.bits;  // two copies of four channels
  return pixel_count(header.stored) * bytes_a_pixel;
}

std::mutex entrance;  // Whoever waits holds it, so that small shares cannot pass a large one for ever.
std::mutex accounts;
std::condition_variable returned;
uint64_t free_bytes = kDecodingBytes;

// A share of the memory that all threads together may hold while they decode. It waits until the share is
// free; one that is larger than the whole budget waits until it is alone.
class DecodingBudget {
 public:
  explicit DecodingBudget(uint64_t bytes) : bytes_(std::min(bytes, kDecodingBytes)) {
    if (bytes_ == 0) return;
    const std::lock_guard turn(entrance);
    std::unique_lock lock(accounts);
    returned.wait(lock, [&] { return free_bytes >= bytes_; });
    free_bytes -= bytes_;
  }
  DecodingBudget(const DecodingBudget&) = delete;
  DecodingBudget& operator=(const DecodingBudget&) = delete;

  ~DecodingBudget() {
    if (bytes_ == 0) return;
#ifdef __GLIBC__
    // Programs that run models keep freed memory, which the next thread to decode may not be given.
    if (bytes_ > kDecodingBytes / 4) malloc_trim(0);
#endif
    const std::lock_guard lock(accounts);
    free_bytes += bytes_;
    returned.notify_one();
  }

 private:
  uint64_t bytes_;
};

struct ImageFile {
  explicit ImageFile(const std::string& path)
      : header(read_image_header(path)),
        budget(decoding_bytes(header)),
        bytes(read_file(path, kMaxImageBytes)) {}

  ImageHeader header;
  DecodingBudget budget;
  std::string bytes;
};

// Ink of one colour on nothing, as a scanned signature or an exported drawing is, would be blank without its
// alpha. It is put on white, or on black if it is light.
void show_a_picture_that_is_in_alpha(cv::Mat& rgba) {
  cv::Scalar ink;
  cv::Scalar spread;
  cv::meanStdDev(rgba, ink, spread);
  if (spread[0] + spread[1] + spread[2] > 0.01 || spread[3] <= 0.01) return;
  const double white = rgba.depth() == CV_8U ? UINT8_MAX : UINT16_MAX;
  const double paper = ink[0] + ink[1] + ink[2] < 1.5 * white ? white : 0;
  cv::Matx<double, 3, 5> blend;
  for (int channel = 0; channel < 3; ++channel) {
    blend(channel, 3) = (ink[channel] - paper) / white;
    blend(channel, 4) = paper;
  }
  cv::transform(rgba.clone(), rgba, blend);
}

cv::Mat without_alpha(cv::Mat pixels) {
  if (pixels.channels() == 4) show_a_picture_that_is_in_alpha(pixels);
  if (pixels.channels() == 4) cv::cvtColor(pixels, pixels, cv::COLOR_RGBA2RGB);
  return pixels;
}

// RGB of 8 or 16 bits, in the stored orientation. Only a JPEG is reduced here.
cv::Mat decode(ImageFile& file, const std::string& path, int reduction = 1) {
  const ImageSize size = file.header.stored;
  switch (file.header.format) {
    case ImageFormat::kJpeg:
      return decode_jpeg(file.bytes, size, reduction, path);
    case ImageFormat::kPng:
      return without_alpha(decode_png(file.bytes, size, path));
    case ImageFormat::kWebp:
      return without_alpha(decode_webp(file.bytes, size, path));
    case ImageFormat::kTiff:
      return decode_tiff(file.bytes, size, path);
    case ImageFormat::kBmp:
      return decode_bmp(file.bytes, size, path);
    case ImageFormat::kPnm:
      return decode_pnm(file.bytes, file.header, path);
    case ImageFormat::kHeif:
      break;
  }
  return decode_heif(file.bytes, path);
}

cv::Mat to_eight_bits(cv::Mat pixels, int bit_depth, const std::string& path) {
  if (pixels.depth() == CV_8U) return pixels;
  const int bits = bit_depth == 0 ? 16 : bit_depth;
  require_fitting_depth(brightest_value(pixels), bits, path);
  pixels.convertTo(pixels, CV_8U, 255.0 / ((1U << bits) - 1));
  return pixels;
}

int reduction_for(ImageSize size, const InputOptions& input, double scale) {
  constexpr int kLargest = 8;  // that libjpeg has
  if (pixel_count(size) <= kHugeImagePixels || input.tile > 0 || input.resampling == Resampling::kAntialiased)
    return 1;
  const ImageSize needed = resized_size(size, input, scale);
  const int room = std::min(size.height / needed.height, size.width / needed.width);
  return static_cast<int>(std::bit_floor<unsigned>(std::clamp(room, 1, kLargest)));
}

cv::Mat read_pixels(ImageFile& file, const std::string& path, int bit_depth, int orientation, int reduction) {
  cv::Mat pixels = to_eight_bits(decode(file, path, reduction), bit_depth, path);
  const ImageSize stored = file.header.stored;
  const cv::Size reduced((stored.width + reduction - 1) / reduction,
                         (stored.height + reduction - 1) / reduction);
  if (pixels.size() != reduced) cv::resize(pixels, pixels, reduced, 0, 0, cv::INTER_AREA);
  return turn_upright(pixels, orientation);
}

// The EXIF orientation that turns the file into the frame of the record's boxes.
int orientation_for(const ImageRecord& record, const ImageHeader& header) {
  const ImageSize upright = header.upright();
  if (record.size != upright && record.size != header.stored) {
    throw InputError("{}: is {}x{}, but is annotated as {}x{}, so its boxes would be misplaced", record.path,
                     upright.width, upright.height, record.size.width, record.size.height);
  }
  return record.size == upright ? header.orientation : 1;
}

}  // namespace

cv::Mat read_image(const std::string& path, int bit_depth) {
  ImageFile file(path);
  return read_pixels(file, path, bit_depth, file.header.orientation, 1);
}

cv::Mat read_image(const ImageRecord& record, int bit_depth) {
  ImageFile file(record.path);
  return read_pixels(file, record.path, bit_depth, orientation_for(record, file.header), 1);
}

std::vector<Object> InputImage::read_from_full(std::vector<Object> objects) const {
  for (Object& object : objects) object.scale(1.0 * rgb.cols / full.width, 1.0 * rgb.rows / full.height);
  return objects;
}

InputImage read_input_image(const std::string& path, const InputOptions& input) {
  ImageFile file(path);
  const ImageSize full = file.header.upright();
  return {read_pixels(file, path, input.bit_depth, file.header.orientation, reduction_for(full, input, 1)),
          full};
}

InputImage read_input_image(const ImageRecord& record, const InputOptions& input, double scale) {
  ImageFile file(record.path);
  return {read_pixels(file, record.path, input.bit_depth, orientation_for(record, file.header),
                      reduction_for(record.size, input, scale)),
          record.size};
}

int measure_bit_depth(const Split& split) {
  std::vector<unsigned> brightest(split.images.size() + 1);
  parallel_for_each(split.images.size(), [&](size_t index) {
    const std::string& path = split.images[index].path;
    try {
      if (read_image_header(path).bits != 16) return;
      ImageFile file(path);
      brightest[index] = brightest_value(decode(file, path));
    } catch (const InputError&) {
      brightest[index] = 0;  // Whoever reads the image for its pixels reports it.
    }
  });
  const unsigned overall = std::ranges::max(brightest);
  return overall == 0 ? 16 : bits_needed(overall);
}

}  // namespace frcnn
