#include "detection/train/validation_loss.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "data/images/geometry.h"
#include "data/images/tiles.h"
#include "detection/dist/ranks.h"
#include "detection/heads/forward_pass.h"
#include "detection/infer/detect_frames.h"
#include "detection/infer/folded_model.h"
#include "detection/train/batch_feeder.h"

namespace frcnn {
namespace {

// The terms, as float32 on the CPU. `config` has a batch of one.
at::Tensor losses_of(const LabelledImage& image, uint64_t key, const FoldedModel& model, const Config& config,
                     const LoaderOptions& options) {
  const BatchLayout layout({.images = 1,
                            .max_boxes = std::max(1, static_cast<int>(image.objects.size())),
                            .anchor_samples = config.train.anchors.samples,
                            .classes = static_cast<int>(options.example.class_weights.size()),
                            .canvas = canvas_size(resized_size(
                                tile_size({image.rgb.rows, image.rgb.cols}, config.input), config.input)),
                            .targets = ShapeTargets::of(config.model.shapes())});
  const at::Tensor buffer = at::empty({static_cast<int64_t>(layout.bytes)}, at::kByte);
  const HostBatch batch{layout, static_cast<std::byte*>(buffer.data_ptr())};
  write_example({.images = {image}, .key = key}, options.example, batch, 0);
  write_anchor_targets(options.example, batch, 0);
  divide_anchor_weights(batch, options.divide_by_sampled, 1);

  const at::NoGradGuard no_gradients;
  return compute_losses(model.runner, DeviceBatch(buffer.to(model.placement.device), layout, 0, 1), config)
      .terms()
      .cpu();
}

}  // namespace

std::optional<ValidationLosses> validation_losses(World& world, const Detector& detector,
                                                  const TrainingJob& job, const std::stop_token& stop) {
  Config config = job.config;
  config.train.batch_size = 1;
  config.augment = {.horizontal_flip = 0};
  const LoaderOptions options = loader_options(config, job.dataset, at::kCPU);
  const std::vector<ImageRecord>& images = job.val().images;
  // Even where none is logged, one image shows whether the model still gives finite values.
  const size_t count = std::clamp<size_t>(config.train.validation_loss_images, 1, images.size());
  const auto by_image = share_among_ranks(world, count, [&](const std::vector<size_t>& share) {
    const auto index_of = [&](size_t turn) { return share[turn] * images.size() / count; };
    ReadAhead frames(
        {share.size(), [&](size_t turn) { return read_input_image(images[index_of(turn)], config.input); }});
    FloatLists own;
    for (size_t turn = 0; turn < share.size() && !stop.stop_requested(); frames.release(turn++)) {
      const InputImage& image = frames.at(turn);
      const ImageRecord& record = images[index_of(turn)];
      const at::Tensor terms = losses_of({image.rgb, image.read_from_full(record.objects), record.coverage},
                                         index_of(turn), detector.model(), config, options);
      own.emplace_back(terms.const_data_ptr<float>(), terms.const_data_ptr<float>() + terms.numel());
      world.note_work();
    }
    return own;
  });
  if (!by_image) return std::nullopt;

  ValidationLosses mean{.images = config.train.validation_loss_images > 0 ? static_cast<int>(count) : 0};
  for (const std::string& name : loss_names(detector.model().network)) {
    double sum = 0;
    for (const std::vector<float>& terms : *by_image)
      sum += double{terms.at(mean.terms.size())} / static_cast<double>(count);
    mean.terms.push_back({name, sum});
  }
  return mean;
}

}  // namespace frcnn
