#include "detection/train/validation_loss.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cstring>

#include "data/geometry.h"
#include "data/images.h"
#include "detection/model/detect_split.h"
#include "detection/model/folded_model.h"
#include "detection/model/losses.h"
#include "detection/train/batch_feeder.h"
#include "detection/train/ranks.h"

namespace frcnn {
namespace {

// [kLossTermCount] float32 on the CPU. `config` has a batch of one.
at::Tensor losses_of(const LabelledImage& image, uint64_t key, const FoldedModel& model, const Config& config,
                     const LoaderOptions& options) {
  const BatchLayout layout(
      {.images = 1,
       .max_boxes = std::max(1, static_cast<int>(image.objects.size())),
       .anchor_samples = config.train.anchors.samples,
       .canvas = canvas_size(resized_size({image.rgb.rows, image.rgb.cols}, config.input))});
  const at::Tensor buffer = at::empty({static_cast<int64_t>(layout.bytes)}, at::kByte);
  const HostBatch batch{layout, static_cast<std::byte*>(buffer.data_ptr())};
  write_example({.images = {image}, .key = key}, options.example, batch, 0);
  write_anchor_targets(options.example, batch, 0);
  divide_anchor_weights(batch, options.divide_by_sampled, 1);

  const at::NoGradGuard no_gradients;
  return compute_losses(model.layers, DeviceBatch(buffer.to(model.placement.device), layout, 0, 1), config,
                        model.placement)
      .terms()
      .cpu();
}

}  // namespace

std::optional<ValidationLosses> validation_losses(World& world, const Detector& detector,
                                                  const TrainingJob& job,
                                                  const std::function<bool()>& keep_going) {
  Config config = job.config;
  config.train.batch_size = 1;
  config.augment = {.horizontal_flip = 0};
  const LoaderOptions options = loader_options(config, job.dataset, at::kCPU);
  const std::vector<ImageRecord>& images = job.val().images;
  // Even where none is logged, one image shows whether the model still gives finite values.
  const size_t count = std::clamp<size_t>(config.train.validation_loss_images, 1, images.size());
  std::vector<size_t> share;
  for (size_t turn = world.rank(); turn < count; turn += world.size()) {
    share.push_back(turn * images.size() / count);
  }

  using Terms = std::array<float, kLossTermCount>;
  std::string own;
  const auto read = [&](size_t turn) { return read_input_image(images[share[turn]], config.input); };
  const auto use = [&](size_t turn, const InputImage& image) {
    const at::Tensor terms = losses_of({image.rgb, image.read_from_full(images[share[turn]].objects)},
                                       share[turn], detector.model(), config, options);
    own.append(static_cast<const char*>(terms.const_data_ptr()), sizeof(Terms));
    world.note_work();
    return keep_going();
  };
  const bool is_whole = all_finish(world, [&] {
    read_ahead(share.size(), read, use);
    return own.size() == share.size() * sizeof(Terms);
  });
  if (!is_whole) return std::nullopt;

  const std::vector<std::string> by_rank = world.gather(own);
  ValidationLosses mean{.images = config.train.validation_loss_images > 0 ? static_cast<int>(count) : 0};
  for (size_t turn = 0; world.leads() && turn < count; ++turn) {
    Terms terms;
    std::memcpy(terms.data(), &by_rank[turn % world.size()][turn / world.size() * sizeof(Terms)],
                sizeof(Terms));
    for (size_t term = 0; term < terms.size(); ++term)
      mean.terms[term] += double{terms[term]} / static_cast<double>(count);
  }
  return mean;
}

}  // namespace frcnn
