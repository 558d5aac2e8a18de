#include "frcnn/predictor.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <functional>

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

// A copy only where it has to be.
cv::Mat as_packed_rgb(const ImageView& image) {
  const cv::Mat given(image.height, image.width, CV_8UC3, const_cast<uint8_t*>(image.pixels),
                      std::max(image.row_bytes, packed_row_bytes(image)));
  if (image.order == ImageView::Order::kRgb) return given.isContinuous() ? given : given.clone();
  cv::Mat rgb;
  cv::cvtColor(given, rgb, cv::COLOR_BGR2RGB);
  return rgb;
}

}  // namespace

struct Predictor::State {
  State(const Model& model, const PredictorOptions& options)
      : detector(model, options.device),
        min_score(options.min_score.value_or(static_cast<float>(model.min_score))),
        input(model.config.input) {
    require_between("min_score", min_score, 0, 1);
    for (const ClassInfo& info : model.classes) classes.push_back(info.name);
  }

  std::vector<std::vector<Prediction>> in_batches(size_t count,
                                                  const std::function<InputImage(size_t)>& read) const {
    const size_t batch_size =
        detector.is_on_gpu() ? Detector::kLargestBatch : 1;  // The CPU would gain nothing.
    std::vector<std::vector<Prediction>> results;
    while (results.size() < count) {
      std::vector<InputImage> held;
      std::vector<RgbImage> batch;
      while (batch.size() < std::min(batch_size, count - results.size())) {
        const InputImage& image = held.emplace_back(read(results.size() + batch.size()));
        batch.push_back({image.rgb.data, image.size()});
      }
      const std::vector<std::vector<Detection>> found = detector.detect_batch(batch);
      for (size_t index = 0; index < held.size(); ++index)
        results.push_back(above_threshold(found[index], held[index]));
    }
    return results;
  }

  std::vector<Prediction> above_threshold(const std::vector<Detection>& detections,
                                          const InputImage& image) const {
    std::vector<Prediction> predictions;
    for (const auto& [read, score, label] : detections) {
      if (score < min_score) break;
      const Box box = image.full_from_read(read);
      predictions.push_back({box.x1, box.y1, box.x2, box.y2, score, label, classes.at(label)});
    }
    return predictions;
  }

  Detector detector;
  float min_score;
  InputOptions input;
  std::vector<std::string> classes;
};

Predictor::Predictor(const fs::path& model, const PredictorOptions& options)
    : state_(std::make_shared<State>(read_model(model), options)) {}

const std::vector<std::string>& Predictor::classes() const { return state_->classes; }

std::vector<Prediction> Predictor::predict(const ImageView& image) const {
  return std::move(predict_batch({image}).front());
}

std::vector<std::vector<Prediction>> Predictor::predict_batch(const std::vector<ImageView>& images) const {
  std::ranges::for_each(images, require_pixels);
  return state_->in_batches(images.size(), [&](size_t index) {
    return InputImage{as_packed_rgb(images[index]), {images[index].height, images[index].width}};
  });
}

std::vector<Prediction> Predictor::predict_file(const fs::path& image) const {
  return std::move(predict_files({image}).front());
}

std::vector<std::vector<Prediction>> Predictor::predict_files(const std::vector<fs::path>& images) const {
  return state_->in_batches(
      images.size(), [&](size_t index) { return read_input_image(images[index].string(), state_->input); });
}

}  // namespace frcnn
