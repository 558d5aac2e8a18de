#include "data/formats/synthetic.h"

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "common/error.h"
#include "common/parallel.h"
#include "common/text.h"

namespace frcnn {
namespace {

enum Shape { kRectangle, kRing, kTriangle };
constexpr std::array kShapeNames{"rectangle", "ring", "triangle"};

constexpr int kMinImages = 3;
constexpr int kMaxImages = 1'000'000;
constexpr double kHeldOutShare = 0.15;
constexpr int kMinImageSide = 128;
constexpr int kMaxImageSide = 192;
constexpr int kMinObjectSide = 24;
constexpr int kMaxObjectSide = 80;
constexpr int kMaxObjects = 4;
constexpr double kMaxOverlapShare = 0.05;  // of the smaller box
constexpr int kPlacementAttempts = 50;

struct Figure {
  Shape shape;
  cv::Rect box;
};

struct Scene {
  cv::Size size;
  std::vector<Figure> figures;
};

cv::RNG random_for(int seed, int image_id) {
  std::seed_seq sequence{seed, image_id};
  return {std::mt19937_64(sequence)()};
}

int between(cv::RNG& random, int low, int high) { return random.uniform(low, high + 1); }

cv::Rect random_box(cv::RNG& random, cv::Size frame) {
  const int width = between(random, kMinObjectSide, kMaxObjectSide);
  const int height = std::clamp(cvRound(width * random.uniform(0.75, 1.33)), kMinObjectSide, kMaxObjectSide);
  const int x = between(random, 0, frame.width - width);
  return {x, between(random, 0, frame.height - height), width, height};
}

Scene random_scene(cv::RNG& random) {
  Scene scene;
  scene.size.width = between(random, kMinImageSide, kMaxImageSide);
  scene.size.height = between(random, kMinImageSide, kMaxImageSide);
  const size_t wanted = between(random, 1, kMaxObjects);
  for (int attempt = 0; attempt < kPlacementAttempts && scene.figures.size() < wanted; ++attempt) {
    const cv::Rect box = random_box(random, scene.size);
    const auto collides = [&](const Figure& other) {
      return (box & other.box).area() > kMaxOverlapShare * std::min(box.area(), other.box.area());
    };
    if (std::ranges::any_of(scene.figures, collides)) continue;
    scene.figures.push_back({static_cast<Shape>(between(random, kRectangle, kTriangle)), box});
  }
  return scene;
}

// Dark blotches at three scales.
cv::Mat background(cv::RNG& random, cv::Size size) {
  cv::Mat image(size, CV_8UC3, cv::Scalar::all(0));
  for (const int cells : {3, 12, 48}) {
    cv::Mat noise(cells, cells, CV_8UC3);
    random.fill(noise, cv::RNG::UNIFORM, 0, cells == 3 ? 60 : 30);
    cv::resize(noise, noise, size);
    cv::add(image, noise, image);
  }
  return image;
}

cv::Scalar bright_colour(cv::RNG& random) {
  cv::Scalar colour;
  for (int channel = 0; channel < 3; ++channel) colour[channel] = between(random, 70, 255);
  colour[between(random, 0, 2)] = between(random, 220, 255);
  return colour;
}

// The figure touches all four sides of its box.
void paint(cv::Mat& image, const Figure& figure, const cv::Scalar& colour) {
  const int right = figure.box.width - 1;
  const int bottom = figure.box.height - 1;
  cv::Mat mask(figure.box.size(), CV_8U, cv::Scalar(figure.shape == kRectangle ? 255 : 0));
  if (figure.shape == kRing) {
    const cv::Size2f size(right, bottom);
    const cv::Point2f centre(size / 2.0F);
    cv::ellipse(mask, cv::RotatedRect(centre, size, 0), 255, cv::FILLED);
    cv::ellipse(mask, cv::RotatedRect(centre, size / 2.0F, 0), 0, cv::FILLED);
  } else if (figure.shape == kTriangle) {
    cv::fillConvexPoly(mask, std::vector<cv::Point>{{right / 2, 0}, {right, bottom}, {0, bottom}}, 255);
  }
  image(figure.box).setTo(colour, mask);
}

Scene write_picture(const fs::path& file, cv::RNG random) {
  Scene scene = random_scene(random);
  cv::Mat image = background(random, scene.size);
  for (const Figure& figure : scene.figures) paint(image, figure, bright_colour(random));
  std::vector<uchar> jpeg;
  cv::imencode(".jpg", image, jpeg, {cv::IMWRITE_JPEG_QUALITY, 92});
  write_file(file, {reinterpret_cast<const char*>(jpeg.data()), jpeg.size()});
  return scene;
}

std::string file_name(int image_id) { return fmt::format("{:06}.jpg", image_id); }

std::string coco_json(const std::vector<Scene>& scenes, int first_id) {
  std::vector<std::string> categories;
  categories.reserve(kShapeNames.size());
  for (const char* name : kShapeNames) {
    categories.push_back(fmt::format(R"({{"id":{},"name":"{}"}})", categories.size() + 1, name));
  }
  std::vector<std::string> images;
  std::vector<std::string> annotations;
  for (const Scene& scene : scenes) {
    const int id = first_id + static_cast<int>(images.size());
    images.push_back(fmt::format(R"({{"id":{},"file_name":"{}","width":{},"height":{}}})", id, file_name(id),
                                 scene.size.width, scene.size.height));
    for (const auto& [shape, box] : scene.figures) {
      annotations.push_back(fmt::format(
          R"({{"id":{},"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"area":{},"iscrowd":0}})",
          annotations.size() + 1, id, shape + 1, box.x, box.y, box.width, box.height, box.area()));
    }
  }
  return fmt::format(
      "{{\"info\":{{\"description\":\"frcnn synth\"}},\n\"categories\":[{}],\n\"images\":[\n{}],\n"
      "\"annotations\":[\n{}]}}\n",
      join(categories, ","), join(images, ",\n"), join(annotations, ",\n"));
}

void write_split(const fs::path& folder, const std::string& name, int first_id, int count, int seed) {
  std::vector<Scene> scenes(count);
  parallel_for_each(scenes.size(), [&](size_t index) {
    const int id = first_id + static_cast<int>(index);
    scenes[index] = write_picture(folder / "images" / name / file_name(id), random_for(seed, id));
  });
  write_file(folder / "annotations" / fmt::format("instances_{}.json", name), coco_json(scenes, first_id));
}

}  // namespace

void write_synthetic(const fs::path& folder, int images, int seed) {
  if (images < kMinImages || images > kMaxImages) {
    throw InputError("cannot generate {} images; ask for {} to {}", images, kMinImages, kMaxImages);
  }
  if (folder.empty()) throw InputError("the name of the dataset's folder is empty");
  if (fs::exists(folder) && !(fs::is_directory(folder) && fs::is_empty(folder))) {
    throw InputError("{}: exists and is not an empty folder; name a new one", folder.string());
  }
  fs::create_directories(folder);
  const int held_out = std::max(1, cvRound(images * kHeldOutShare));
  const int train = images - 2 * held_out;
  write_split(folder, "train", 1, train, seed);
  write_split(folder, "val", 1 + train, held_out, seed);
  write_split(folder, "test", 1 + train + held_out, held_out, seed);
}

}  // namespace frcnn
