#include "detection/infer/detector.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <atomic>

#include "common/log.h"
#include "data/dataset/corners.h"
#include "data/images/antialias.h"
#include "data/images/geometry.h"
#include "detection/device/device.h"
#include "detection/device/gpu_lock.h"
#include "detection/device/graph_cache.h"
#include "detection/heads/forward_pass.h"
#include "detection/infer/folded_model.h"

namespace frcnn {
namespace {

constexpr int kLargestBatch = 8;

int outputs_per_detection(const Network& network) {
  int width = 0;
  for (const auto& head : network.roi_heads) width += head->output_width();
  return width;
}

// All that a graph reads and writes outside its own pool. It has room for any canvas.
struct Buffers {
  Buffers(const FoldedModel& model, int64_t images) {
    const ImageSize largest = canvas_size({model.config.input.short_side, model.config.input.max_side});
    const at::TensorOptions options = model.placement.compute();
    pixels = at::empty({images * largest.height * largest.width * 3}, options);
    image_sizes = at::empty({images, 2}, options.dtype(at::kInt));
    results = at::empty(
        {images, 1 + outputs_per_detection(model.network) * model.config.test.detections.max_detections},
        options.dtype(at::kFloat));
  }

  at::Tensor pixels;
  at::Tensor image_sizes;
  at::Tensor results;  // A row is the count, then the heads' outputs for each detection.
};

// uint8 [H, W, 3]. Bilinear resizing is left to the device.
at::Tensor host_pixels(const RgbImage& image, ImageSize resized, Resampling resampling) {
  const auto& [pixels, size] = image;
  at::Tensor given = at::from_blob(const_cast<uint8_t*>(pixels), {size.height, size.width, 3}, at::kByte);
  if (resampling == Resampling::kBilinear || size == resized) return given;
  at::Tensor result = at::empty({resized.height, resized.width, 3}, at::kByte);
  resize_antialiased(cv::Mat(size.height, size.width, CV_8UC3, given.data_ptr()),
                     cv::Mat(resized.height, resized.width, CV_8UC3, result.data_ptr()));
  return result;
}

void infer(const FoldedModel& model, const at::Tensor& canvases, const at::Tensor& image_sizes,
           float shown_from, at::Tensor results) {
  ForwardPass pass{.runner = model.runner,
                   .config = model.config,
                   .image_sizes = image_sizes,
                   .chosen_classes = model.is_chosen,
                   .shown_from = shown_from};
  run_forward(pass, canvases);
  at::cat_out(results,
              {pass.detections.counts.unsqueeze(1).to(at::kFloat), at::cat(pass.outputs, 2).flatten(1)}, 1);
}

std::vector<Detection> unpack(const float* row, const FoldedModel& model, ImageSize resized,
                              ImageSize original) {
  std::vector<Detection> detections(static_cast<size_t>(*row++));
  for (Detection& detection : detections) {
    Shape shape;
    for (const auto& head : model.network.roi_heads) {
      head->decode({row, row + head->output_width()}, detection, shape);
      row += head->output_width();
    }
    for (const int point : model.lacked_keypoints[detection.label]) shape.keypoints[point] = {};
    detection.shape = shared_shape(std::move(shape));
  }
  rescale(detections, resized, original);
  return detections;
}

}  // namespace

class Detector::Engine {
 public:
  // `is_shared` with the other detectors of the GPU; otherwise it stays on the caller's thread and stream.
  Engine(std::unique_ptr<const FoldedModel> folded, bool is_shared, int batch)
      : batch_size(std::min(batch, kLargestBatch)),
        model_(std::move(folded)),
        locked_(is_shared ? model_->placement.device : c10::kCPU),
        graphs_(locked_.is_cuda() && model_->config.test.cuda_graphs, model_->runner.context().failed) {
    if (locked_.is_cuda()) buffers_.emplace(*model_, kLargestBatch);
  }

  const FoldedModel& model() const { return *model_; }
  GpuLock lock() const { return GpuLock(locked_); }
  int graph_count() const { return graphs_.graph_count(); }

  // At most kLargestBatch images, all of one canvas.
  std::vector<std::vector<Detection>> run(std::span<const RgbImage> images, ImageSize canvas) {
    const at::NoGradGuard no_gradients;
    const GpuLock held = lock();
    return run_in(buffers_ ? *buffers_ : Buffers(*model_, std::ssize(images)), images, canvas, held);
  }

  const int batch_size;
  float shown_from = 0;
  std::atomic<int64_t> most_that_fit = kLargestBatch;

 private:
  std::vector<std::vector<Detection>> run_in(const Buffers& buffers, std::span<const RgbImage> images,
                                             ImageSize canvas, const GpuLock& held) {
    const FoldedModel& model = *model_;
    const auto count = static_cast<int>(images.size());
    const at::Tensor canvases = buffers.pixels.narrow(0, 0, int64_t{count} * canvas.height * canvas.width * 3)
                                    .view({count, canvas.height, canvas.width, 3})
                                    .permute({0, 3, 1, 2});
    std::vector<ImageSize> resized(count);
    std::ranges::transform(images, resized.begin(), [&](const RgbImage& image) {
      return resized_size(image.size, model.config.input);
    });
    const at::Tensor image_sizes = buffers.image_sizes.narrow(0, 0, count);
    image_sizes.copy_(at::from_blob(resized.data(), {count, 2}, at::kInt));
    // Outside the graph, since images of many sizes share a canvas.
    for (int index = 0; index < count; ++index) {
      const at::Tensor image = host_pixels(images[index], resized[index], model.config.input.resampling);
      canvases.narrow(0, index, 1)
          .copy_(resize_and_normalize(image.to(model.placement.device), resized[index], canvas,
                                      pixel_statistics(model.config.input), model.placement.compute_type));
    }

    const at::Tensor results = buffers.results.narrow(0, 0, count);
    if (!graphs_.replay(count, canvas))
      held.run([&] {
        graphs_.run(count, canvas, [&] { infer(model, canvases, image_sizes, shown_from, results); });
      });
    const at::Tensor on_host = results.cpu();
    std::vector<std::vector<Detection>> detections(count);
    for (int index = 0; index < count; ++index) {
      detections[index] =
          unpack(on_host[index].const_data_ptr<float>(), model, resized[index], images[index].size);
    }
    return detections;
  }

  std::unique_ptr<const FoldedModel> model_;
  c10::Device locked_;
  GraphCache graphs_;
  std::optional<Buffers> buffers_;  // Without graphs to hold their addresses, each call has its own.
};

void rescale(std::vector<Detection>& detections, ImageSize from, ImageSize to) {
  for (Detection& detection : detections) {
    transform(detection, [&](const Box& box) { return rescale(box, from, to); });
    detection.box = clip(detection.box, to);  // The ratio's rounding can carry an edge just past the border.
  }
}

Detector::Detector(const Model& model, const DeviceContext& context, double shown_from) {
  const c10::Device device = context.device();
  const GpuLock lock(device);
  engine_ =
      std::make_unique<Engine>(std::make_unique<FoldedModel>(model, inference_plans(model.config, context)),
                               /*is_shared=*/true, device.is_cpu() ? 1 : kLargestBatch);
  // In tiles, a piece with a low score can be part of an object with a high one.
  if (model.config.input.tile == 0) engine_->shown_from = static_cast<float>(shown_from);
  synchronize(device);  // `model()` may be used on any stream.
}

Detector::Detector(std::unique_ptr<const FoldedModel> model, int batch_size)
    : engine_(std::make_unique<Engine>(std::move(model), /*is_shared=*/false, batch_size)) {}

Detector::~Detector() {
  if (GpuLock::is_too_late() && is_on_gpu()) {
    std::ignore = engine_.release();
    return;
  }
  const GpuLock lock = engine_->lock();
  engine_.reset();
}

std::vector<Detection> Detector::detect(const uint8_t* rgb, ImageSize size) const {
  const RgbImage image{rgb, size};
  return std::move(detect_batch({&image, 1}).front());
}

std::vector<std::vector<Detection>> Detector::detect_batch(std::span<const RgbImage> images) const {
  const ImageSize canvas = canvas_of(images.front().size);
  TORCH_CHECK(
      std::ranges::all_of(images, [&](const RgbImage& image) { return canvas_of(image.size) == canvas; }),
      "the images of a batch must have one canvas");
  const int64_t most = most_images_in_a_pass(model().network, canvas, config().test.proposals.count);
  std::vector<std::vector<Detection>> detections;
  while (!images.empty()) {
    const int64_t count =
        std::clamp<int64_t>(std::min<int64_t>(most, engine_->most_that_fit), 1, std::ssize(images));
    try {
      std::ranges::move(engine_->run(images.first(count), canvas), std::back_inserter(detections));
      images = images.subspan(count);
    } catch (const std::exception& error) {
      if (count == 1 || !is_out_of_memory(error)) throw;
      clear_last_error();
      engine_->most_that_fit = count / 2;
      log_info("{} images do not fit the memory at once, so they run {} at a time", count, count / 2);
    }
  }
  return detections;
}

int Detector::batch_size() const { return engine_->batch_size; }

ImageSize Detector::canvas_of(ImageSize image) const { return canvas_size(resized_size(image, input())); }

const Config& Detector::config() const { return model().config; }

const FoldedModel& Detector::model() const { return engine_->model(); }

bool Detector::is_on_gpu() const { return model().placement.device.is_cuda(); }

int Detector::graph_count() const {
  const GpuLock lock = engine_->lock();
  return engine_->graph_count();
}

}  // namespace frcnn
