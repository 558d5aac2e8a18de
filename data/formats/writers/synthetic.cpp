#include "data/formats/writers/synthetic.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <random>

#include "common/error.h"
#include "common/parallel.h"
#include "data/formats/writers/write_coco.h"
#include "data/images/encode.h"
#include "data/images/mask_pixels.h"

namespace frcnn {
namespace {

enum Kind { kRectangle, kRing, kTriangle };  // the labels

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
  Kind kind;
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
    scene.figures.push_back({static_cast<Kind>(between(random, kRectangle, kTriangle)), box});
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
cv::Mat pixels_of(const Figure& figure) {
  const int right = figure.box.width - 1;
  const int bottom = figure.box.height - 1;
  cv::Mat mask(figure.box.size(), CV_8U, cv::Scalar(figure.kind == kRectangle ? 255 : 0));
  if (figure.kind == kRing) {
    const cv::Size2f size(right, bottom);
    const cv::Point2f centre(size / 2.0F);
    cv::ellipse(mask, cv::RotatedRect(centre, size, 0), 255, cv::FILLED);
    cv::ellipse(mask, cv::RotatedRect(centre, size / 2.0F, 0), 0, cv::FILLED);
  } else if (figure.kind == kTriangle) {
    cv::fillConvexPoly(mask, std::vector<cv::Point>{{right / 2, 0}, {right, bottom}, {0, bottom}}, 255);
  }
  return mask;
}

ImageRecord write_picture(const fs::path& folder, int id, cv::RNG random) {
  const Scene scene = random_scene(random);
  ImageRecord record{.id = Id{std::to_string(id)},
                     .path = fmt::format("{:06}.jpg", id),
                     .size = ImageSize{scene.size.height, scene.size.width}};
  cv::Mat image = background(random, scene.size);
  cv::Mat numbers = cv::Mat::zeros(scene.size, CV_32S);  // of the figure that each pixel shows
  for (int number = 0; const Figure& figure : scene.figures) {
    const cv::Mat pixels = pixels_of(figure);
    image(figure.box).setTo(bright_colour(random), pixels);
    numbers(figure.box).setTo(++number, pixels);
  }
  for (auto& [number, mask] : masks_by_value(numbers)) {
    const Figure& figure = scene.figures[number - 1];
    const cv::Rect2d box = figure.box;
    record.objects.push_back(
        {box.x, box.y, box.width, box.height, static_cast<double>(mask.area()), figure.kind});
    record.objects.back().shape = with_mask(nullptr, {.image = record.size, .runs = std::move(mask)});
  }
  cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
  write_file(folder / record.path, encode_jpeg(image, 92));
  return record;
}

void write_split(const fs::path& folder, const std::string& name, int first_id, int count, int seed) {
  Split split{name, std::vector<ImageRecord>(count)};
  parallel_for_each(count, [&](size_t index) {
    const int id = first_id + static_cast<int>(index);
    split.images[index] = write_picture(folder / "images" / name, id, random_for(seed, id));
  });
  write_coco_file(folder / "annotations" / fmt::format("instances_{}.json", name),
                  R"({"info":{"description":"frcnn synth"})", split,
                  {{"rectangle", {"1"}}, {"ring", {"2"}}, {"triangle", {"3"}}});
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
