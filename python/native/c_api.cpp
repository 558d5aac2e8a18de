#include "python/native/c_api.h"

#include <ATen/Parallel.h>
#include <nlohmann/json.hpp>

#include <span>

#include "apps/commands.h"
#include "common/log.h"
#include "common/url.h"
#include "data/dataset/classes.h"
#include "data/dataset/corners.h"
#include "data/images/encode.h"
#include "data/images/mask_pixels.h"
#include "data/images/pixels.h"
#include "detection/commands/predict.h"
#include "detection/device/device.h"
#include "detection/dist/failure.h"
#include "detection/doctor/first_use.h"
#include "detection/report/draw.h"

struct FrcnnModel {
  FrcnnModel(const frcnn::Model& model, const char* device)
      : detector(model, frcnn::open_for_inference(device, model.config.test.cuda_graphs), model.min_score),
        min_score(model.min_score) {}

  frcnn::Detector detector;
  double min_score;
  mutable std::atomic_flag has_warned_of_limits;
};

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

struct Reply : FrcnnReply {
  std::string text_bytes, log_lines, array_bytes;

  template <typename T>
  Json add_array(const char* dtype, std::span<const T> values, const std::vector<int64_t>& shape) {
    const size_t offset = (array_bytes.size() + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    array_bytes.resize(offset);
    array_bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
    return {{"dtype", dtype}, {"shape", shape}, {"offset", offset}};
  }
};

FrcnnReply* reply_of(const std::function<Json(Reply&)>& work) {
  auto reply = std::make_unique<Reply>();
  try {
    const CapturedLog log(reply->log_lines);
    explain_lack_of_memory(kInferenceRemedy, [&] { reply->text_bytes = json_text(work(*reply)); });
  } catch (const std::exception& error) {
    const Failure failure = Failure::of(error);
    reply->status = failure.status;
    reply->text_bytes = hide_credentials_in(failure.message);
  }
  reply->text = reply->text_bytes.c_str();
  reply->log = reply->log_lines.c_str();
  reply->data = reply->array_bytes.data();
  reply->data_bytes = reply->array_bytes.size();
  return reply.release();
}

cv::Mat pixels_of(const FrcnnImage& image) {
  require_size_within_limits(image.width, image.height, "the array");
  return {static_cast<int>(image.height), static_cast<int>(image.width), CV_8UC3,
          const_cast<uint8_t*>(image.pixels)};
}

Json arrays_of(const std::vector<Detection>& detections, Reply& reply) {
  std::vector<float> boxes, scores;
  std::vector<int64_t> labels;
  for (const auto& [box, score, label, shape] : detections) {
    boxes.insert(boxes.end(), {box.x1, box.y1, box.x2, box.y2});
    scores.push_back(score);
    labels.push_back(label);
  }
  const int64_t count = std::ssize(detections);
  return {{"boxes", reply.add_array<float>("float32", boxes, {count, 4})},
          {"scores", reply.add_array<float>("float32", scores, {count})},
          {"labels", reply.add_array<int64_t>("int64", labels, {count})}};
}

void add_masks(Json& arrays, const std::vector<Detection>& detections, ImageSize image, Reply& reply) {
  std::vector<uint16_t> runs;
  std::vector<int64_t> run_counts, areas;
  for (const Detection& detection : detections) {
    const Mask& mask = detection.shape->mask->runs;
    for (const Run run : mask.runs()) runs.insert(runs.end(), {run.x, run.top, run.bottom});
    run_counts.push_back(std::ssize(mask.runs()));
    areas.push_back(mask.area());
  }
  arrays["areas"] = reply.add_array<int64_t>("int64", areas, {std::ssize(areas)});
  arrays["_masks"] = {{"runs", reply.add_array<uint16_t>("uint16", runs, {std::ssize(runs) / 3, 3})},
                      {"run_counts", reply.add_array<int64_t>("int64", run_counts, {std::ssize(areas)})},
                      {"height", image.height},
                      {"width", image.width}};
}

void add_points(Json& arrays, const std::vector<Detection>& detections, const ShapeKinds& kinds,
                Reply& reply) {
  std::vector<float> keypoints, corners;
  const auto append = [](std::vector<float>& values, Point at) {
    values.insert(values.end(), {static_cast<float>(at.x), static_cast<float>(at.y)});
  };
  for (const Detection& detection : detections) {
    if (!detection.shape) continue;
    for (const Keypoint& point : detection.shape->keypoints) {
      append(keypoints, point.at);
      keypoints.push_back(point.score);
    }
    for (const Point corner : detection.shape->corners) append(corners, corner);
  }
  const int64_t count = std::ssize(detections);
  if (kinds.keypoints())
    arrays["keypoints"] = reply.add_array<float>("float32", keypoints, {count, kinds.skeleton.size(), 3});
  if (kinds.rotated) arrays["corners"] = reply.add_array<float>("float32", corners, {count, 4, 2});
}

SharedShape shape_of(const FrcnnPoints& points, size_t row) {
  Shape shape;
  for (int64_t point = 0; points.keypoints != nullptr && point < points.keypoint_count; ++point) {
    const float* values = points.keypoints + 3 * (row * points.keypoint_count + point);
    shape.keypoints.push_back({{values[0], values[1]}, values[2]});
  }
  for (size_t at = 8 * row; points.corners != nullptr && at < 8 * (row + 1); at += 2)
    shape.corners.push_back({points.corners[at], points.corners[at + 1]});
  return shared_shape(std::move(shape));
}

// Calls `use(row, mask)` for each.
void visit_masks(const FrcnnMasks& masks, size_t count, const std::function<void(size_t, Mask)>& use) {
  const auto* next = reinterpret_cast<const Run*>(masks.runs);
  for (size_t row = 0; row < count; ++row) {
    if (masks.pixels != nullptr) {
      use(row,
          mask_of_bitmap(cv::Mat(static_cast<int>(masks.height), static_cast<int>(masks.width), CV_8U,
                                 const_cast<uint8_t*>(masks.pixels) + row * masks.height * masks.width)));
    } else {
      const Run* first = std::exchange(next, next + masks.run_counts[row]);
      use(row, Mask(std::vector<Run>(first, next)));
    }
  }
}

}  // namespace
}  // namespace frcnn

using frcnn::Json;
using frcnn::Reply;

int frcnn_main(int argc, char** argv) { return frcnn::run_program({argv + 1, argv + argc}); }

FrcnnReply* frcnn_open(const char* name, const char* device, const double* min_score,
                       const char* const* overrides, FrcnnModel** model) {
  return frcnn::reply_of([&](Reply&) -> Json {
    // While a graph is captured, the host's other threads cannot wait for the GPU. So the caller has to ask.
    std::vector<std::string> changes{"test.cuda_graphs=false"};
    for (; *overrides != nullptr; ++overrides) changes.emplace_back(*overrides);
    const frcnn::Model read =
        frcnn::read_for_prediction(frcnn::ModelSource::find(name, "MODEL"), changes,
                                   min_score != nullptr ? std::optional(*min_score) : std::nullopt);
    *model = new FrcnnModel(read, device);
    const frcnn::Skeleton skeleton = read.config.model.shapes().skeleton;
    return {{"classes", frcnn::class_names(read.classes)},
            {"keypoints", skeleton.names},
            {"limbs", skeleton.limbs},
            {"min_score", read.min_score},
            {"bit_depth", read.config.input.bit_depth}};
  });
}

void frcnn_close(FrcnnModel* model) { delete model; }

FrcnnReply* frcnn_predict(const FrcnnModel* model, const FrcnnImage* images, size_t count) {
  return frcnn::reply_of([&](Reply& reply) {
    const auto read = [&](size_t index) -> frcnn::InputImage {
      const FrcnnImage& image = images[index];
      if (image.path != nullptr) return frcnn::read_input_image(image.path, model->detector.input());
      const cv::Mat rgb = frcnn::pixels_of(image);
      return {rgb, {rgb.rows, rgb.cols}};
    };
    Json results = Json::array();
    size_t capped = 0;
    const frcnn::ShapeKinds kinds = model->detector.config().model.shapes();
    frcnn::detect_frames(model->detector, {count, read},
                         [&](size_t, const frcnn::Frame& frame, frcnn::Findings found) {
                           capped += frcnn::keep_confident(found, model->min_score) ? 1 : 0;
                           results.push_back(frcnn::arrays_of(found.detections, reply));
                           frcnn::add_points(results.back(), found.detections, kinds, reply);
                           if (kinds.masks)
                             frcnn::add_masks(results.back(), found.detections, frame.full, reply);
                           return true;
                         });
    if (capped > 0 && !model->has_warned_of_limits.test_and_set())
      frcnn::warn_of_capped(capped, model->detector.config().test);
    return results;
  });
}

void frcnn_fill_masks(const FrcnnMasks* masks, size_t count, uint8_t* zeros) {
  frcnn::visit_masks(*masks, count, [&](size_t row, const frcnn::Mask& mask) {
    for (const frcnn::Run run : mask.runs()) {
      for (int y = run.top; y < run.bottom; ++y) zeros[(row * masks->height + y) * masks->width + run.x] = 1;
    }
  });
}

FrcnnReply* frcnn_draw(const char* description, const FrcnnImage* image, const float* boxes,
                       const float* scores, const int64_t* labels, const FrcnnMasks* masks,
                       const FrcnnPoints* points, size_t count, bool as_jpeg) {
  return frcnn::reply_of([&](Reply& reply) -> Json {
    const Json model = Json::parse(description);
    std::vector<frcnn::ClassInfo> classes;
    for (const Json& name : model.at("classes")) classes.emplace_back().name = name.get<std::string>();
    std::vector<frcnn::Detection> detections;
    for (size_t row = 0; row < count; ++row, boxes += 4) {
      if (labels[row] < 0 || labels[row] >= std::ssize(classes))
        throw frcnn::InputError("a label is {}, but the model has {} classes", labels[row], classes.size());
      detections.push_back({frcnn::Box{boxes[0], boxes[1], boxes[2], boxes[3]}, scores[row],
                            static_cast<int>(labels[row]), frcnn::shape_of(*points, row)});
    }
    if (masks != nullptr) {
      frcnn::visit_masks(*masks, count, [&](size_t row, frcnn::Mask mask) {
        detections[row].shape = frcnn::with_mask(detections[row].shape, {.runs = std::move(mask)});
      });
    }
    cv::Mat rgb = image->path != nullptr ? frcnn::read_image(image->path, model.at("bit_depth").get<int>())
                                         : frcnn::pixels_of(*image).clone();
    frcnn::draw_detections(rgb, detections, classes, model.at("limbs").get<std::vector<int>>());
    if (!as_jpeg)
      return {{"picture",
               reply.add_array<uint8_t>("uint8", {rgb.data, rgb.total() * 3}, {rgb.rows, rgb.cols, 3})}};
    const std::string file = frcnn::encode_jpeg(rgb, frcnn::kDrawingQuality);
    return {{"picture", reply.add_array<char>("uint8", file, {std::ssize(file)})}};
  });
}

void frcnn_free(FrcnnReply* reply) { delete static_cast<Reply*>(reply); }

void frcnn_use_one_thread() { at::set_num_threads(1); }
