#include "frcnn/predictor.h"

#include <algorithm>

#include "common/require.h"
#include "data/images.h"
#include "detection/model/detector.h"

namespace frcnn {
namespace {

size_t packed_row_bytes(const ImageView& image) { return size_t{3} * image.width; }

void require_pixels(const ImageView& image) {
  if (image.pixels == nullptr || image.height < 1 || image.width < 1) {
    throw InputError("an image of width {} and height {} has no pixels", image.width, image.height);
  }
  if (image.row_bytes != 0 && image.row_bytes < packed_row_bytes(image)) {
    throw InputError("row_bytes is {}, but a row of {} pixels needs {}", image.row_bytes, image.width,
                     packed_row_bytes(image));
  }
}

std::vector<uint8_t> packed_rgb(const ImageView& image) {
  const size_t row = packed_row_bytes(image);
  std::vector<uint8_t> rgb(row * image.height);
  for (int y = 0; y < image.height; ++y) {
    std::copy_n(image.pixels + y * std::max(image.row_bytes, row), row, &rgb[y * row]);
  }
  if (image.order == ImageView::Order::kBgr) {
    for (size_t pixel = 0; pixel < rgb.size(); pixel += 3) std::swap(rgb[pixel], rgb[pixel + 2]);
  }
  return rgb;
}

}  // namespace

struct Predictor::State {
  State(const Model& model, const PredictorOptions& options)
      : detector(model, options.device),
        min_score(options.min_score.value_or(static_cast<float>(model.min_score))),
        bit_depth(model.config.input.bit_depth) {
    require_between("min_score", min_score, 0, 1);
    for (const ClassInfo& info : model.classes) classes.push_back(info.name);
  }

  Detector detector;
  float min_score;
  int bit_depth;
  std::vector<std::string> classes;
};

Predictor::Predictor(const fs::path& model, const PredictorOptions& options)
    : state_(std::make_shared<State>(read_model(model), options)) {}

const std::vector<std::string>& Predictor::classes() const { return state_->classes; }

std::vector<Prediction> Predictor::predict(const ImageView& image) const {
  require_pixels(image);
  const bool ready = image.order == ImageView::Order::kRgb && image.row_bytes <= packed_row_bytes(image);
  const std::vector<uint8_t> copy = ready ? std::vector<uint8_t>() : packed_rgb(image);
  std::vector<Prediction> predictions;
  for (const auto& [box, score, label] :
       state_->detector.detect(ready ? image.pixels : copy.data(), {image.height, image.width})) {
    if (score < state_->min_score) break;
    predictions.push_back({box.x1, box.y1, box.x2, box.y2, score, label, state_->classes.at(label)});
  }
  return predictions;
}

std::vector<std::vector<Prediction>> Predictor::predict_batch(const std::vector<ImageView>& images) const {
  std::vector<std::vector<Prediction>> results(images.size());
  std::ranges::transform(images, results.begin(), [&](const ImageView& image) { return predict(image); });
  return results;
}

std::vector<Prediction> Predictor::predict_file(const fs::path& image) const {
  const cv::Mat rgb = read_image(image.string(), state_->bit_depth);
  return predict({.pixels = rgb.data, .height = rgb.rows, .width = rgb.cols});
}

std::vector<std::vector<Prediction>> Predictor::predict_files(const std::vector<fs::path>& images) const {
  std::vector<std::vector<Prediction>> results(images.size());
  std::ranges::transform(images, results.begin(), [&](const fs::path& image) { return predict_file(image); });
  return results;
}

}  // namespace frcnn
