#include "data/images/images.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <random>

#include "common/error.h"
#include "data/files/listing.h"
#include "data/images/geometry.h"
#include "data/images/image_header.h"
#include "tests/data/mutate.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

using std::string_literals::operator""s;

std::string encode(const cv::Mat& bgr, const std::string& extension, const std::vector<int>& options = {}) {
  std::vector<uint8_t> bytes;
  cv::imencode(extension, bgr, bytes, options);
  return {bytes.begin(), bytes.end()};
}

cv::Mat noise(int height, int width, int type = CV_8UC3) {
  cv::Mat pixels(height, width, type);
  cv::RNG(1).fill(pixels, cv::RNG::UNIFORM, 1, 256);
  return pixels;
}

cv::Mat converted(const cv::Mat& pixels, int code) {
  cv::Mat result;
  cv::cvtColor(pixels, result, code);
  return result;
}

bool same(const cv::Mat& a, const cv::Mat& b) {
  return a.size() == b.size() && a.type() == b.type() && cv::norm(a, b, cv::NORM_INF) == 0;
}

std::string with_orientation(const std::string& jpeg, int orientation) {
  return jpeg.substr(0, 2) + "\xff\xe1\0\x22"s + "Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0"s +
         static_cast<char>(orientation) + std::string(6, '\0') + jpeg.substr(2);
}

std::vector<std::string> one_of_each_format(const cv::Mat& bgr) {
  std::vector<std::string> files{encode(bgr, ".jpg", {cv::IMWRITE_JPEG_PROGRESSIVE, 1})};
  for (const char* extension : {".jpg", ".png", ".webp", ".tif", ".bmp", ".ppm"})
    files.push_back(encode(bgr, extension));
  return files;
}

class ReadImage : public testing::Test {
 protected:
  std::string file(const std::string& bytes) { return dir_.write("picture.jpg", bytes).string(); }
  cv::Mat read(const std::string& bytes, int bit_depth = 0) { return read_image(file(bytes), bit_depth); }

  TempDir dir_;
};

TEST_F(ReadImage, AHugeImageIsReducedAsFarAsTheInputSizeAllows) {
  cv::Mat bgr = cv::Mat::zeros(4301, 6000, CV_8UC3);
  bgr(cv::Rect(0, 0, 3000, 2000)).setTo(cv::Scalar(0, 0, 200));
  for (const std::string& bytes : {with_orientation(encode(bgr, ".jpg"), 6), encode(bgr.t(), ".ppm")}) {
    ImageRecord record{.size = {6000, 4301}};
    record.path = file(bytes);
    EXPECT_EQ(read_input_image(record, {.short_side = 128}).size(), (ImageSize{750, 538}));
    const InputImage image = read_input_image(record, {.short_side = 500}, 2);
    EXPECT_EQ(image.size(), (ImageSize{1500, 1076}));
    EXPECT_NEAR(cv::mean(image.rgb)[0], 200.0 * 3000 * 2000 / (4301 * 6000), 0.5);
    const Box read =
        image.read_from_full({{.x = 2000, .y = 3000, .width = 400, .height = 800}}).front().box();
    EXPECT_NEAR(read.x1, 500, 0.5);
    EXPECT_NEAR(rescale(read, image.size(), image.full).y2, 3800, 0.01);
  }
  EXPECT_EQ(read_input_image(file(encode(noise(900, 1200), ".jpg")), {.short_side = 16}).size(),
            (ImageSize{900, 1200}));
}

TEST_F(ReadImage, LosslessFormatsGiveExactRgbWhateverTheExtension) {
  const cv::Mat bgr = noise(9, 14);
  for (const char* extension : {".png", ".webp", ".tif", ".bmp", ".ppm"}) {
    const cv::Mat rgb = read(encode(bgr, extension));
    EXPECT_TRUE(same(rgb, converted(bgr, cv::COLOR_BGR2RGB))) << extension;
    EXPECT_TRUE(rgb.isContinuous());
  }
}

TEST_F(ReadImage, GreyIsRepeatedAndAlphaDropped) {
  const cv::Mat grey = noise(5, 6, CV_8UC1);
  EXPECT_TRUE(same(read(encode(grey, ".png")), converted(grey, cv::COLOR_GRAY2RGB)));
  const cv::Mat bgra = noise(5, 6, CV_8UC4);
  EXPECT_TRUE(same(read(encode(bgra, ".png")), converted(bgra, cv::COLOR_BGRA2RGB)));
}

TEST_F(ReadImage, InkOfOneColourIsShownOnPaper) {
  for (const uint8_t ink : {0, 255}) {
    cv::Mat4b bgra(1, 3, cv::Vec4b(ink, ink, ink, 0));
    bgra(1)[3] = 51;
    bgra(2)[3] = 255;
    const cv::Mat grey = ink == 0 ? cv::Mat1b({1, 3}, {255, 204, 0}) : cv::Mat1b({1, 3}, {0, 51, 255});
    EXPECT_TRUE(same(read(encode(bgra, ".png")), converted(grey, cv::COLOR_GRAY2RGB)));
  }
}

TEST_F(ReadImage, JpegAgreesWithOpenCvInEveryOrientation) {
  for (const std::string& jpeg : {encode(noise(24, 40), ".jpg"), encode(noise(24, 40, CV_8UC1), ".jpg"),
                                  encode(noise(24, 40), ".jpg", {cv::IMWRITE_JPEG_PROGRESSIVE, 1})}) {
    for (int orientation = 1; orientation <= 8; ++orientation) {
      const std::string path = file(with_orientation(jpeg, orientation));
      const cv::Mat rgb = read_image(path, 0);
      EXPECT_EQ(rgb.cols, orientation <= 4 ? 40 : 24);
      EXPECT_TRUE(same(rgb, converted(cv::imread(path), cv::COLOR_BGR2RGB))) << orientation;
    }
  }
}

TEST_F(ReadImage, TheAnnotatedSizeChoosesBetweenUprightAndStored) {
  const std::string jpeg = encode(noise(24, 40), ".jpg");
  const cv::Mat stored = read(jpeg);
  const std::string path = file(with_orientation(jpeg, 6));
  EXPECT_TRUE(same(read_image(ImageRecord{.path = path, .size = {40, 24}}, 0), read_image(path, 0)));
  EXPECT_TRUE(same(read_image(ImageRecord{.path = path, .size = {24, 40}}, 0), stored));
  EXPECT_TRUE(
      refuses([&] { read_image(ImageRecord{.path = path, .size = {80, 48}}, 0); }, {path, "24x40", "48x80"}));
}

TEST_F(ReadImage, SixteenBitsAreScaledByTheBitDepthAndNeverToBlack) {
  const cv::Mat twelve = (cv::Mat_<uint16_t>(1, 3) << 0, 1365, 4095);
  for (const char* extension : {".png", ".tif", ".pgm"}) {
    const std::string path = file(encode(twelve, extension));
    EXPECT_EQ(measure_bit_depth({.images = {{.path = path}, {.path = "absent.png"}}}), 12);
    const cv::Mat rgb = read_image(path, 12);
    EXPECT_EQ(rgb.at<cv::Vec3b>(1), cv::Vec3b(85, 85, 85));
    EXPECT_EQ(rgb.at<cv::Vec3b>(2), cv::Vec3b(255, 255, 255));
    EXPECT_TRUE(refuses([&] { read_image(path, 0); }, {path, "almost black", "input.bit_depth=12"}));
    EXPECT_TRUE(refuses([&] { read_image(path, 10); }, {path, "clipped"}));
  }
  EXPECT_EQ(read(encode(twelve * 16, ".png")).at<cv::Vec3b>(1), cv::Vec3b(85, 85, 85));
  const std::string eight_bits = file(encode(noise(2, 2), ".png"));
  EXPECT_EQ(measure_bit_depth({.images = {{.path = eight_bits}}}), 16);
}

TEST_F(ReadImage, BrokenFilesAreNamed) {
  for (const std::string& bytes : one_of_each_format(noise(64, 64))) {
    for (const size_t kept : {size_t{12}, bytes.size() / 2, bytes.size() * 9 / 10}) {
      EXPECT_TRUE(refuses([&] { read(bytes.substr(0, kept)); }, {"picture.jpg", "truncated"})) << kept;
    }
  }
  EXPECT_TRUE(refuses([&] { read(""); }, {"picture.jpg", "empty"}));
  EXPECT_TRUE(refuses([&] { read("<html>404</html>"); }, {"picture.jpg", "not a JPEG"}));
  EXPECT_TRUE(refuses([&] { read(encode(cv::Mat::ones(2, 2, CV_32F), ".tif")); }, {"floating-point"}));
  EXPECT_TRUE(refuses([&] { read_image("absent.jpg", 0); }, {"absent.jpg", "no such file"}));
}

TEST_F(ReadImage, AJpegMayLackItsEndMarkerOrHaveATrailer) {
  const std::string jpeg = encode(noise(32, 32), ".jpg");
  const cv::Mat whole = read(jpeg);
  EXPECT_TRUE(same(read(jpeg.substr(0, jpeg.size() - 2)), whole));
  EXPECT_TRUE(same(read(jpeg + "a phone's own data"), whole));
  EXPECT_TRUE(refuses([&] { read(jpeg.substr(0, jpeg.size() - 200) + "\xff\xd9"); }, {"truncated"}));
}

TEST_F(ReadImage, OddSizesWorkAndHugeOnesAreRefusedFromTheHeader) {
  EXPECT_EQ(read(encode(noise(1, 1), ".jpg")).size(), cv::Size(1, 1));
  EXPECT_EQ(read(encode(noise(4000, 20), ".png")).size(), cv::Size(20, 4000));
  const std::string png = encode(noise(1, 1), ".png");
  const std::string large = std::string(png).replace(16, 8, "\0\0\x2e\xe0\0\0\x23\x28"s);
  EXPECT_EQ(read_image_header(file(large)).stored, (ImageSize{9000, 12000}));
  EXPECT_TRUE(refuses([&] { read(std::string(png).replace(16, 8, "\0\0\x75\x30\0\0\x75\x30"s)); },
                      {"30000x30000", "limit"}));
}

TEST_F(ReadImage, MutatedFilesGiveTheirHeadersSizeOrAnInputError) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  int decoded = 0;
  testing::internal::CaptureStderr();  // The codecs complain there.
  for (const std::string& bytes : one_of_each_format(noise(8, 8))) {
    for (int round = 0; round < 60; ++round) {
      const std::string path = (dir_.path() / "mutant").string();
      write_unsynced(path, mutate(bytes, random));
      try {
        const ImageSize size = read_image_header(path).upright();
        if (size.height * size.width > 1'000'000) continue;
        const cv::Mat rgb = read_image(path, 0);
        EXPECT_EQ((ImageSize{rgb.rows, rgb.cols}), size);
        EXPECT_EQ(rgb.type(), CV_8UC3);
        ++decoded;
      } catch (const InputError& error) {
        EXPECT_TRUE(std::string_view(error.what()).starts_with(path)) << error.what();
      }
    }
  }
  testing::internal::GetCapturedStderr();
  EXPECT_GT(decoded, 20);
}

TEST_F(ReadImage, LeavesOpenCvsThreadsAlone) {
  const int before = cv::getNumThreads();
  cv::setNumThreads(3);
  const int chosen = cv::getNumThreads();
  read(encode(noise(2, 2), ".jpg"));
  EXPECT_EQ(cv::getNumThreads(), chosen);
  cv::setNumThreads(before);
}

TEST(ListFiles, GoesDeepSortsAndSurvivesLinksInCircles) {
  const TempDir dir;
  for (const char* name : {"b.PNG", "a/c.jpg", "a/notes.txt", "._b.PNG", "__MACOSX/d.jpg"})
    dir.write(name, "");
  fs::create_directory_symlink(dir.path(), dir.path() / "a/up");
  EXPECT_EQ(
      list_files(dir.path(), 2),
      (std::vector<std::string>{dir.path() / "a/c.jpg", dir.path() / "a/notes.txt", dir.path() / "b.PNG"}));
}

}  // namespace
}  // namespace frcnn
