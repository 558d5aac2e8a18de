#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// The public API of libfrcnn. It needs C++17 and the standard library, and nothing else.

namespace frcnn {

// Pixels that the caller owns: rows from the top, three bytes a pixel.
struct ImageView {
  enum class Order { kRgb, kBgr };

  const uint8_t* pixels = nullptr;
  int height = 0;
  int width = 0;
  size_t row_bytes = 0;  // from one row to the next; 0 is 3 * width
  Order order = Order::kRgb;
};

// A mask, as a bitmap over the smallest rectangle of the image that holds it.
struct PredictedMask {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
  std::vector<uint8_t> pixels;  // rows from the top; 1 on the object, else 0
  int64_t area = 0;             // the number of ones
};

struct PredictedKeypoint {
  float x, y;
  float score;  // from 0 to 1; all three are 0 for a point that the class lacks
};

struct PredictedCorner {
  float x, y;
};

struct Prediction {
  float x1, y1, x2, y2;  // in pixels of the given image, which spans 0 to its width and height
  float score;
  int label;  // an index into Predictor::classes()
  std::string name;
  std::optional<PredictedMask> mask = {};         // from a model with masks
  std::vector<PredictedKeypoint> keypoints = {};  // one for each of Predictor::keypoint_names()
  std::vector<PredictedCorner> corners = {};      // from a model with rotated boxes: four, clockwise
};

struct PredictorOptions {
  std::string device = "auto";     // auto, cpu, cuda or cuda:N
  std::optional<float> min_score;  // By default, the threshold stored with the model.
};

// A trained detector. It gives what `frcnn predict` gives, best first, and an image's result never depends on
// the others in its batch. On a GPU, where images of one shape run together, their number can change the
// rounding.
//
// Any number of threads may use one Predictor, or its copies, at once. Copies share the weights. On a GPU the
// threads take turns. A wrong model, device or image throws std::runtime_error, and leaves the Predictor
// usable.
class Predictor {
 public:
  // `model` is a checkpoint or a safetensors export.
  explicit Predictor(const std::filesystem::path& model, const PredictorOptions& options = {});
  // Moving copies too, so that no Predictor is ever empty.
  Predictor(const Predictor&) = default;
  Predictor& operator=(const Predictor&) = default;

  const std::vector<std::string>& classes() const;
  const std::vector<std::string>& keypoint_names() const;  // empty for a model without keypoints

  std::vector<Prediction> predict(const ImageView& image) const;
  std::vector<std::vector<Prediction>> predict_batch(const std::vector<ImageView>& images) const;

  // Files are decoded as in training, and turned upright.
  std::vector<Prediction> predict_file(const std::filesystem::path& image) const;
  std::vector<std::vector<Prediction>> predict_files(const std::vector<std::filesystem::path>& images) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace frcnn
