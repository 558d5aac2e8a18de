#include "data/formats/writers/synthetic.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <random>

#include "common/error.h"
#include "common/parallel.h"
#include "data/dataset/corners.h"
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

SharedShape keypoints_of(const Figure& figure) {
  if (figure.kind != kTriangle) return nullptr;
  const cv::Rect2d box = figure.box;
  const int apex = (figure.box.width - 1) / 2;
  return shared_shape({.keypoints = {{{box.x + apex + 0.5, box.y + 0.5}, 2},
                                     {{box.x + 0.5, box.y + box.height - 0.5}, 2},
                                     {{box.x + box.width - 0.5, box.y + box.height - 0.5}, 2}}});
}

// Both return the image, and fill in its record.
cv::Mat draw_figures(ImageRecord& record, cv::RNG& random) {
  const Scene scene = random_scene(random);
  record.size = {scene.size.height, scene.size.width};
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
    record.objects.back().shape =
        with_mask(keypoints_of(figure), {.image = record.size, .runs = std::move(mask)});
  }
  return image;
}

cv::Mat draw_rows(ImageRecord& record, cv::RNG& random) {
  constexpr int kAttempts = 8, kFractionBits = 4;
  record.size = {kMaxImageSide, kMaxImageSide};
  cv::Mat image = background(random, {kMaxImageSide, kMaxImageSide});
  std::vector<ExactRotatedBox> rows;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    const bool is_square = between(random, 0, 3) == 0;
    const int count = is_square ? 1 : between(random, 3, 6);
    const double angle = random.uniform(0.0, CV_PI), u = random.uniform(16.0, 36.0) * (is_square ? 0.6 : 1);
    const double v = is_square ? u : random.uniform(4.0, 7.0), cos = std::cos(angle), sin = std::sin(angle);
    const double x = random.uniform(0.2, 0.8) * kMaxImageSide, y = random.uniform(0.2, 0.8) * kMaxImageSide;
    const ExactRotatedBox row{x, y, u * cos, u * sin, -v * count * sin, v * count * cos};
    const BasicBox<double> bounds = row.bounds();
    if (std::min(bounds.x1, bounds.y1) < 0 || std::max(bounds.x2, bounds.y2) > kMaxImageSide ||
        std::ranges::any_of(rows, [&](const ExactRotatedBox& other) { return intersection(row, other) > 0; }))
      continue;
    rows.push_back(row);
    for (int step = 1 - count; step < count; step += 2) {
      const ExactRotatedBox bar{x - step * v * sin, y + step * v * cos, u * cos, u * sin, -v * sin, v * cos};
      const auto [x1, y1, x2, y2] = bar.bounds();
      record.objects.push_back({x1, y1, x2 - x1, y2 - y1, bar.area(), is_square ? 1 : 0});
      record.objects.back().shape = with_corners(nullptr, bar);
      std::vector<cv::Point> corners;
      for (const Point at : corners_of(bar))
        corners.emplace_back(cvRound(std::ldexp(at.x - 0.5, kFractionBits)),
                             cvRound(std::ldexp(at.y - 0.5, kFractionBits)));
      cv::fillConvexPoly(image, corners, bright_colour(random), cv::LINE_AA, kFractionBits);
      cv::polylines(image, corners, /*isClosed=*/true, cv::Scalar::all(40), 1, cv::LINE_AA, kFractionBits);
    }
  }
  return image;
}

void write_split(const fs::path& folder, const std::string& name, int first_id, int count, int seed,
                 SyntheticScenes scenes) {
  const bool has_rows = scenes == SyntheticScenes::kRows;
  Split split{name, std::vector<ImageRecord>(count)};
  parallel_for_each(count, [&](size_t index) {
    const int id = first_id + static_cast<int>(index);
    ImageRecord& record = split.images[index];
    record.id = {std::to_string(id)};
    record.path = fmt::format("{:06}.jpg", id);
    cv::RNG random = random_for(seed, id);
    cv::Mat image = has_rows ? draw_rows(record, random) : draw_figures(record, random);
    cv::cvtColor(image, image, cv::COLOR_BGR2RGB);
    write_file(folder / "images" / name / record.path, encode_jpeg(image, 92));
  });
  std::vector<ClassInfo> classes;
  for (const std::string& each : frcnn::split(has_rows ? "bar square" : "rectangle ring triangle", ' ')) {
    const Id id{std::to_string(classes.size() + 1)};
    classes.push_back({each, id});
  }
  Skeleton skeleton;
  if (!has_rows) {
    skeleton.names = {"top", "left", "right"};
    skeleton.limbs = {0, 1, 1, 2, 2, 0};
    skeleton.classes["rectangle"] = skeleton.classes["ring"] = {};
  }
  write_coco_file(folder / "annotations" / fmt::format("instances_{}.json", name),
                  R"({"info":{"description":"frcnn synth"})", split, classes, skeleton);
}

}  // namespace

void write_synthetic(const fs::path& folder, int images, int seed, SyntheticScenes scenes) {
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
  write_split(folder, "train", 1, train, seed, scenes);
  write_split(folder, "val", 1 + train, held_out, seed, scenes);
  write_split(folder, "test", 1 + train + held_out, held_out, seed, scenes);
}

}  // namespace frcnn
