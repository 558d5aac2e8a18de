#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/full.h>
#include <ATen/ops/grid_sampler.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <nlohmann/json.hpp>
#include <torch/csrc/autograd/autograd.h>

#include <cmath>

#include "apps/bench.h"
#include "common/error.h"
#include "detection/doctor/checks.h"
#include "ops/box.h"
#include "ops/pool_pyramid.h"
#include "ops/selection.h"

namespace frcnn {
namespace {

constexpr int kChannels = 256;
constexpr int kCheckedChannelStep = 85;
constexpr int kRois = 512;
constexpr RoiAlignOptions kPooling{.size = 7, .sampling_ratio = 2, .aligned = false};
constexpr std::array kCandidatesOfLevel{2000, 2000, 2000, 2000, 819};
constexpr double kNmsIou = 0.7;

// Sides log-uniform from 16 to 600 pixels, aspect ratios from 1:2 to 2:1, inside an image of 1333 x 800.
at::Tensor random_boxes(int64_t groups, int64_t count) {
  const at::Tensor side = at::rand({groups, count, 1}).mul(std::log(600.0 / 16)).exp().mul(16);
  const at::Tensor stretch = at::rand({groups, count, 1}).sub(0.5).exp2();
  const at::Tensor frame = at::tensor({1333.0F, 800.0F});
  const at::Tensor size = at::cat({side.mul(stretch), side.div(stretch)}, 2).minimum(frame.sub(1));
  const at::Tensor corner = at::rand({groups, count, 2}).mul(frame.sub(size));
  return at::cat({corner, corner.add(size)}, 2);
}

// As in training: a quarter of each image's ROIs lie close around two objects of 64 pixels.
at::Tensor clustered_boxes(int64_t images) {
  at::Tensor boxes = random_boxes(images, kRois);
  const at::Tensor corners = at::rand({images, 2, 1, 2}).mul(600).add(50);
  const at::Tensor objects = at::cat({corners, corners.add(64)}, 3);
  boxes.narrow(1, 0, kRois / 4)
      .copy_(objects.add(at::rand({images, 2, kRois / 8, 4}).sub(0.5).mul(20)).flatten(1, 2));
  return boxes;
}

// ROIAlign of every box on one map by LibTorch's own interpolation; right for boxes inside the map.
at::Tensor sample_map(const at::Tensor& map, const at::Tensor& boxes) {
  constexpr int kSamples = kPooling.size * kPooling.sampling_ratio;
  constexpr int kBilinear = 0;
  constexpr int kRepeatBorder = 1;
  const at::Tensor steps = at::arange(kSamples, at::kDouble).add(0.5).div(kSamples);
  const auto along = [&](int axis, int64_t extent) {
    const at::Tensor start = boxes.narrow(2, axis, 1);
    return start.add(boxes.narrow(2, axis + 2, 1).sub(start).mul(steps)).mul(2).div(extent - 1).sub(1);
  };
  const at::Tensor x = along(0, map.size(3)).unsqueeze(2).expand({-1, -1, kSamples, -1});
  const at::Tensor y = along(1, map.size(2)).unsqueeze(3).expand_as(x);
  const at::Tensor samples =
      at::grid_sampler(map, at::stack({x, y}, 4).flatten(1, 2), kBilinear, kRepeatBorder, true);
  return at::avg_pool2d(samples, kPooling.sampling_ratio)
      .unflatten(2, {kRois, -1})
      .transpose(1, 2)
      .flatten(0, 1);
}

at::Tensor checked_channels(const at::Tensor& tensor) {
  return tensor.detach().slice(1, 0, kChannels, kCheckedChannelStep).to(at::kCPU).to(at::kDouble);
}

void require_close(const at::Tensor& got, const at::Tensor& wanted) {
  const auto error = relative_error(checked_channels(got), wanted);
  if (!(error <= (got.scalar_type() == at::kFloat ? 1e-4 : 4e-3))) {
    throw RunError("ROIAlign differs from its reference by {:.1e} in relative norm", error);
  }
}

void check_pooling(const Tensors& maps, const at::Tensor& boxes, const at::Tensor& pooled,
                   const at::Tensor& upstream) {
  const at::Tensor area = boxes.narrow(2, 2, 2).sub(boxes.narrow(2, 0, 2)).prod(2).view({-1, 1, 1, 1});
  const at::Tensor level = area.sqrt().div(224).log2().add(4).add(1e-6).floor().clamp(2, 5);
  Tensors inputs, parts;
  for (int i = 0; i < std::ssize(maps); ++i) {
    inputs.push_back(checked_channels(maps[i]).requires_grad_());
    parts.push_back(sample_map(inputs[i], boxes.to(at::kDouble).div(4 << i)).mul(level.eq(i + 2)));
  }
  const at::Tensor wanted = at::stack(parts).sum(0);
  require_close(pooled, wanted);
  const Tensors gradients = torch::autograd::grad({pooled}, maps, {upstream});
  const Tensors wanted_gradients = torch::autograd::grad({wanted}, inputs, {checked_channels(upstream)});
  for (size_t i = 0; i < maps.size(); ++i) require_close(gradients[i], wanted_gradients[i]);
}

nlohmann::json bench_roi_align(const c10::Device& device, int batch, at::ScalarType type) {
  const auto features = [&](int64_t rows, int64_t height, int64_t width) {
    return at::randn({rows, height, width, kChannels}, at::TensorOptions(device).dtype(type))
        .permute({0, 3, 1, 2});
  };
  const at::Tensor upstream = features(int64_t{batch} * kRois, kPooling.size, kPooling.size);
  size_t written_bytes = upstream.nbytes();
  Pyramid pyramid;
  for (int i = 0; i < pyramid.pooled_maps; ++i) {
    pyramid.maps.push_back(features(batch, 200 >> i, 336 >> i).requires_grad_());
    written_bytes += pyramid.maps[i].nbytes();
  }
  const at::Tensor boxes = random_boxes(batch, kRois).to(device);
  const at::Tensor counts = at::full({batch}, kRois, boxes.options().dtype(at::kInt));
  const auto forward = [&] { return pool_rois(pyramid, boxes, counts, kPooling); };
  const auto both = [&] { torch::autograd::grad({forward()}, pyramid.maps, {upstream}); };
  check_pooling(pyramid.maps, boxes.cpu(), forward(), upstream);
  const double forward_ms = median_ms(device, forward);
  const double both_ms = median_ms(device, both);
  boxes.copy_(clustered_boxes(batch));
  check_pooling(pyramid.maps, boxes.cpu(), forward(), upstream);
  return {{"job", "roi_align"},
          {"device", c10::DeviceTypeName(device.type(), /*lower_case=*/true)},
          {"dtype", type == at::kFloat ? "fp32" : "bf16"},
          {"threads", at::get_num_threads()},
          {"batch", batch},
          {"forward_ms", forward_ms},
          {"forward_backward_ms", both_ms},
          {"clustered_forward_backward_ms", median_ms(device, both)},
          // A floor on both passes' memory traffic: all that they write, and the gradient that one reads.
          {"least_traffic_mb", (written_bytes + upstream.nbytes()) / 1'000'000}};
}

void check_nms(const at::Tensor& boxes, const at::Tensor& scores, const at::Tensor& kept) {
  const auto* rows = static_cast<const Box*>(boxes.const_data_ptr());
  const at::Tensor order = scores.argsort(/*stable=*/true, 0, /*descending=*/true);
  std::vector<int64_t> wanted;
  for (const int64_t next : at::IntArrayRef(order.const_data_ptr<int64_t>(), order.numel())) {
    const auto beats = [&](int64_t other) { return iou(rows[other], rows[next]) > kNmsIou; };
    if (std::ranges::none_of(wanted, beats)) wanted.push_back(next);
  }
  if (!kept.cpu().equal(at::tensor(wanted))) throw RunError("NMS keeps other boxes than its reference");
}

nlohmann::json bench_nms(const c10::Device& device, int batch) {
  const at::Tensor counts = at::tensor(at::ArrayRef<int>(kCandidatesOfLevel)).repeat(batch);
  const at::Tensor boxes = random_boxes(counts.numel(), kCandidatesOfLevel[0]);
  const at::Tensor scores = at::rand({counts.numel(), kCandidatesOfLevel[0]});
  const Tensors inputs{boxes.to(device), scores.to(device), counts.to(device)};
  const auto nms = [&] { return batched_nms(inputs[0], inputs[1], inputs[2], kNmsIou); };
  const KeptBoxes kept = nms();
  for (int64_t i = 0; i < counts.numel(); ++i) {
    check_nms(boxes[i], scores[i].narrow(0, 0, counts[i].item<int>()),
              kept.indices[i].narrow(0, 0, kept.counts[i].item<int>()));
  }
  return {{"job", "rpn_nms"},
          {"device", c10::DeviceTypeName(device.type(), /*lower_case=*/true)},
          {"batch", batch},
          {"ms", median_ms(device, nms)}};
}

}  // namespace

nlohmann::json bench_ops(const c10::Device& device, const std::vector<int>& batches) {
  at::manual_seed(0);
  nlohmann::json rows = nlohmann::json::array();
  for (const int batch : batches) {
    for (const at::ScalarType type : {at::kFloat, at::kBFloat16})
      rows.push_back(bench_roi_align(device, batch, type));
    rows.push_back(bench_nms(device, batch));
  }
  return rows;
}

}  // namespace frcnn
