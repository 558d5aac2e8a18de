// Takes the losses and gradients of one random batch, and saves them with all that they were computed from,
// for tests/cli/test_parity.py to repeat in torchvision.
//
//   frcnn_parity_probe MODEL float32|float64 OUT.safetensors

#include <fmt/core.h>

#include <cstring>

#include "detection/io/model_file.h"
#include "detection/model/device_batch.h"
#include "detection/train/train_step.h"
#include "ops/masks.h"

namespace frcnn {
namespace {

HostTensor as_float64(const at::Tensor& tensor) {
  const at::Tensor values = tensor.to(at::kDouble).contiguous();
  HostTensor host = zero_tensor(DType::kF64, values.sizes().vec());
  std::memcpy(host.bytes.data(), values.data_ptr(), host.bytes.size());
  return host;
}

void probe(const fs::path& model_file, at::ScalarType type, const fs::path& out) {
  Model model = read_model(model_file);
  Config& config = model.config;
  config.train.batch_size = 2;
  resolve_optimizer(config.train);
  const int classes = static_cast<int>(model.classes.size());
  const int side = config.input.short_side;
  const RandomInput input =
      random_input(config, classes, {{side, config.input.max_side}, {side - 40, side + 100}}, 12);
  const DeviceBatch batch(input.buffer, input.layout, 0, 2);

  TrainStep step(config, classes, model.weights, plan_context(config, {at::kCPU, type}));
  const Losses losses = step.differentiate(batch, /*adds=*/false);

  const std::map<std::string, at::Tensor> saved = {
      {"pixels", batch.pixels},
      {"input", normalize_canvases(batch.pixels, batch.image_sizes, pixel_statistics(config.input), type)},
      {"image_sizes", batch.image_sizes},
      {"truth_boxes", batch.truth.boxes},
      {"truth_labels", batch.truth.labels},
      {"anchor_places", batch.anchors.places},
      {"anchor_labels", batch.anchors.labels},
      {"losses", losses.terms()}};
  TensorFile file;
  for (const auto& [name, tensor] : saved) file.tensors[name] = as_float64(tensor);
  for (const auto& [name, gradient] : step.parameters().named_gradients())
    file.tensors["gradient/" + name] = as_float64(gradient);
  for (auto& [name, tensor] : step.parameters().inference_weights()) {
    if (name.find(".running_") != std::string::npos) file.tensors["statistic/" + name] = std::move(tensor);
  }
  for (int stage = 0; const SampledRois& rois : losses.rois) {
    file.tensors[fmt::format("rois{}", stage)] = as_float64(rois.boxes);
    file.tensors[fmt::format("roi_counts{}", stage++)] = as_float64(rois.counts);
  }
  if (config.model.masks) {
    const MaskTargets targets = mask_targets(losses.rois.front(), config.train.rois.most_positives(),
                                             batch.truth, config.model.mask_head.size);
    file.tensors["mask_targets"] = as_float64(targets.masks);
  }
  if (config.model.keypoints) file.tensors["truth_keypoints"] = as_float64(batch.truth.keypoints);
  if (config.model.backbone.starts_with("convnext")) {
    const NetworkRunner runner(step.network(), step.parameters().layers(), {{at::kCPU, type}});
    for (int level = 0; const at::Tensor& map : runner.run(step.network().backbone, saved.at("input")))
      file.tensors[fmt::format("map{}", level++)] = as_float64(map.detach());
  }
  write_safetensors(out, file);
}

}  // namespace
}  // namespace frcnn

// NOLINTNEXTLINE(bugprone-exception-escape): an uncaught error fails the test that runs this, as it should.
int main(int argc, char** argv) {
  if (argc != 4) {
    fmt::print(stderr, "usage: frcnn_parity_probe MODEL float32|float64 OUT.safetensors\n");
    return 2;
  }
  frcnn::probe(argv[1], std::string_view(argv[2]) == "float64" ? at::kDouble : at::kFloat, argv[3]);
}
