#include <opencv2/core.hpp>
#include <tiffio.h>

#include <tuple>
#include <vector>

#include "data/images/image_header.h"
#include "data/images/images.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

constexpr int kHeight = 21;
constexpr int kWidth = 37;
constexpr int kBlock = 16;

int value_at(int y, int x, int band) { return (7 * y + 3 * x + 40 * band) % 256; }

class TiffBands : public testing::TestWithParam<std::tuple<int, int, bool, bool>> {
 protected:
  TiffBands() { std::tie(bands, bits, is_planar, is_tiled) = GetParam(); }

  void write(const std::string& path) const {
    TIFF* tiff = TIFFOpen(path.c_str(), "wb");
    const std::vector<std::pair<uint32_t, int>> fields{
        {TIFFTAG_IMAGEWIDTH, kWidth},
        {TIFFTAG_IMAGELENGTH, kHeight},
        {TIFFTAG_SAMPLESPERPIXEL, bands},
        {TIFFTAG_BITSPERSAMPLE, bits},
        {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK},
        {TIFFTAG_COMPRESSION, COMPRESSION_LZW},
        {TIFFTAG_PLANARCONFIG, is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
        {is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, kBlock}};
    for (const auto& [tag, value] : fields) TIFFSetField(tiff, tag, value);
    if (is_tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, kBlock);
    uint32_t index = 0;
    for (int plane = 0; plane < (is_planar ? bands : 1); ++plane) {
      for (int y = 0; y < kHeight; y += kBlock) {
        for (int x = 0; x < kWidth; x += is_tiled ? kBlock : kWidth) {
          std::vector<uint8_t> bytes = block_at(y, x, plane);
          (is_tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, index++, bytes.data(),
                                                                    std::ssize(bytes));
        }
      }
    }
    TIFFClose(tiff);
  }

  // Of 16 bits, both bytes hold the value.
  std::vector<uint8_t> block_at(int top, int left, int plane) const {
    std::vector<uint8_t> bytes;
    for (int y = top; y < (is_tiled ? top + kBlock : std::min(top + kBlock, kHeight)); ++y) {
      for (int x = left; x < (is_tiled ? left + kBlock : kWidth); ++x) {
        for (int band = plane; band < (is_planar ? plane + 1 : bands); ++band)
          bytes.insert(bytes.end(), bits / 8, value_at(y, x, band));
      }
    }
    return bytes;
  }

  int bands = 0;
  int bits = 0;
  bool is_planar = false;
  bool is_tiled = false;
};

TEST_P(TiffBands, TheFirstThreeAreRgbAndTheRestAreListed) {
  const TempDir dir;
  const std::string path = dir.path() / "bands.tif";
  write(path);
  const cv::Mat rgb = read_image(path, 16);
  cv::Mat_<cv::Vec3b> expected(kHeight, kWidth);
  expected.forEach([&](cv::Vec3b& pixel, const int* at) {
    for (int channel = 0; channel < 3; ++channel)
      pixel[channel] = value_at(at[0], at[1], bands < 3 ? 0 : channel);
  });
  EXPECT_EQ(cv::norm(rgb, expected, cv::NORM_INF), 0);
  EXPECT_EQ(read_image_header(path).extra_bands, bands < 3 ? 1 : bands - 3);
}

INSTANTIATE_TEST_SUITE_P(Layouts, TiffBands,
                         testing::Combine(testing::Values(2, 3, 4, 6), testing::Values(8, 16),
                                          testing::Bool(), testing::Bool()));

TEST(Tiff, LeavesTheHandlersOfTheProcessAlone) {
  static int messages = 0;
  const TIFFErrorHandler count = [](const char* /*module*/, const char* /*format*/, va_list /*values*/) {
    ++messages;
  };
  const TempDir dir;
  const std::string path = dir.path() / "cut.tif";
  write_file(path, std::string("II*\0", 4) + std::string(20, '\x7f'));
  const TIFFErrorHandler before = TIFFSetErrorHandler(count);
  EXPECT_TRUE(refuses([&] { read_image_header(path); }, {"cut.tif", "corrupt"}));
  EXPECT_EQ(TIFFSetErrorHandler(before), count);
  EXPECT_EQ(messages == 0, TIFFLIB_VERSION >= 20221213);  // Older releases have no handlers for one file.
}

}  // namespace
}  // namespace frcnn
