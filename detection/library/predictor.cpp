#include "frcnn/predictor.h"

#include <opencv2/imgproc.hpp>

#include <algorithm>

#include "common/require.h"
#include "data/dataset/classes.h"
#include "data/images/mask_pixels.h"
#include "detection/doctor/first_use.h"
#include "detection/infer/detect_frames.h"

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

std::optional<PredictedMask> predicted(const Segmentation* mask) {
  if (mask == nullptr) return std::nullopt;
  const PixelBox& bounds = mask->runs.bounds();
  const cv::Mat bitmap = bitmap_of(mask->runs);
  return PredictedMask{bounds.x1,
                       bounds.y1,
                       bounds.width(),
                       bounds.height(),
                       std::vector<uint8_t>(bitmap.data, bitmap.data + bitmap.total()),
                       mask->runs.area()};
}

Prediction predicted(const Detection& found, const std::string& name) {
  const auto& [box, score, label, shape] = found;
  Prediction prediction{box.x1, box.y1, box.x2, box.y2, score, label, name, predicted(mask_of(shape))};
  if (!shape) return prediction;
  for (const Keypoint& point : shape->keypoints)
    prediction.keypoints.push_back(
        {static_cast<float>(point.at.x), static_cast<float>(point.at.y), point.score});
  for (const Point at : shape->corners)
    prediction.corners.push_back({static_cast<float>(at.x), static_cast<float>(at.y)});
  return prediction;
}

}  // namespace

struct Predictor::State {
  State(const Model& model, const PredictorOptions& options)
      : min_score(options.min_score.value_or(static_cast<float>(model.min_score))),
        detector(model, open_for_inference(options.device, model.config.test.cuda_graphs), min_score),
        classes(class_names(model.classes)),
        keypoint_names(model.config.model.shapes().skeleton.names) {
    require_between("min_score", min_score, 0, 1);
  }

  std::vector<std::vector<Prediction>> predict(const FrameSource& source) const {
    std::vector<std::vector<Prediction>> results(source.count);
    detect_frames(detector, source, [&](size_t index, const Frame&, const Findings& found) {
      for (const Detection& each : found.detections) {
        if (each.score >= min_score) results[index].push_back(predicted(each, classes.at(each.label)));
      }
      return true;
    });
    return results;
  }

  float min_score;
  Detector detector;
  std::vector<std::string> classes;
  std::vector<std::string> keypoint_names;
};

Predictor::Predictor(const fs::path& model, const PredictorOptions& options)
    : state_(std::make_shared<State>(read_model(model), options)) {}

const std::vector<std::string>& Predictor::classes() const { return state_->classes; }

const std::vector<std::string>& Predictor::keypoint_names() const { return state_->keypoint_names; }

std::vector<Prediction> Predictor::predict(const ImageView& image) const {
  return std::move(predict_batch({image}).front());
}

std::vector<std::vector<Prediction>> Predictor::predict_batch(const std::vector<ImageView>& images) const {
  std::ranges::for_each(images, require_pixels);
  return state_->predict({images.size(), [&](size_t index) {
                            return InputImage{as_packed_rgb(images[index]),
                                              {images[index].height, images[index].width}};
                          }});
}

std::vector<Prediction> Predictor::predict_file(const fs::path& image) const {
  return std::move(predict_files({image}).front());
}

std::vector<std::vector<Prediction>> Predictor::predict_files(const std::vector<fs::path>& images) const {
  return state_->predict({images.size(), [&](size_t index) {
                            return read_input_image(images[index].string(), state_->detector.input());
                          }});
}

}  // namespace frcnn
