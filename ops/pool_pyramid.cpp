#include "ops/pool_pyramid.h"

#include <cmath>

#include "ops/autograd.h"
#include "ops/op_call.h"

namespace frcnn {
namespace {

constexpr const char* kName = "roi_align";
constexpr int kMaxBins = 1024;
constexpr int kFirstMap = 2;  // of the autograd function's outputs, after the ROIs and the patches

// All that both passes need. `job` has the sizes, and each pass adds its pointers.
struct PoolPlan {
  PoolJob job{};
  at::ScalarType type = at::kFloat;
  PoolMode mode = PoolMode::kAlign;

  std::array<int64_t, 4> map_shape(int map) const {
    return {job.images, job.channels, job.maps[map].height, job.maps[map].width};
  }
  std::array<int64_t, 4> pooled_shape() const {
    return {job.roi_count, job.channels, job.bins_y, job.bins_x};
  }
  std::array<int64_t, 4> patches_shape() const {
    return {int64_t{job.images} * job.places_per_image, job.channels, job.patch_size, job.patch_size};
  }
};

// Checked already. One of `counts` and `image_of_roi` is undefined, and `places` may be.
struct Regions {
  at::Tensor boxes;
  at::Tensor counts;
  at::Tensor image_of_roi;
  at::Tensor places;
};

template <typename T>
const T* rows_or_null(OpCall& call, const at::Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  return call.input<T>("regions", tensor, tensor.scalar_type(), tensor.sizes());
}

PoolJob job_for(OpCall& call, const PoolPlan& plan, const Regions& regions) {
  PoolJob job = plan.job;
  job.boxes = rows_or_null<void>(call, regions.boxes);
  job.counts = rows_or_null<int>(call, regions.counts);
  job.image_of_roi = rows_or_null<int>(call, regions.image_of_roi);
  job.places = rows_or_null<AnchorPlace>(call, regions.places);
  return job;
}

// A job's pointers serve both passes, so they are not const.
void* channels_last(OpCall& call, const char* what, const at::Tensor& tensor, at::ScalarType type,
                    at::IntArrayRef shape) {
  return const_cast<void*>(call.input(what, tensor, type, shape, kChannelsLast));
}

// With max pooling, ROIAlign's kernels are left with the patches.
PoolJob without_rois(PoolJob job) {
  job.roi_count = 0;
  return job;
}

struct PoolPyramid : torch::autograd::Function<PoolPyramid> {
  static variable_list forward(AutogradContext* context, at::TensorList maps, const PoolPlan& plan,
                               const Regions& regions) {
    Saved<PoolPlan>::put(context, plan);
    context->set_materialize_grads(false);
    OpCall call(kName, maps[0].device());
    PoolJob job = job_for(call, plan, regions);
    for (int i = 0; i < job.map_count; ++i) {
      job.maps[i].data = channels_last(call, "a map", maps[i], plan.type, plan.map_shape(i));
    }
    const at::Tensor pooled = call.output_for(job.pooled, plan.pooled_shape(), plan.type, kChannelsLast);
    const at::Tensor patches = call.output_for(job.patches, plan.patches_shape(), plan.type, kChannelsLast);
    at::Tensor argmax;
    if (plan.mode == PoolMode::kMax) {
      argmax = call.output(plan.pooled_shape(), at::kInt, kChannelsLast);
      call.run(&Kernels::max_pool_forward, {job, argmax.data_ptr<int>()});
    }
    call.run(&Kernels::pool_forward, argmax.defined() ? without_rois(job) : job);
    context->save_for_backward({regions.boxes, regions.counts, regions.image_of_roi, regions.places, argmax});
    variable_list outputs{pooled, patches};
    // variable_data() shares the memory, but autograd takes it for a tensor of its own.
    for (int i = 0; i < job.pooled_maps; ++i) outputs.push_back(maps[i].variable_data());
    return outputs;
  }

  static variable_list backward(AutogradContext* context, variable_list gradients) {
    TORCH_CHECK(!at::GradMode::is_enabled() || std::ranges::none_of(gradients, needs_gradient), kName,
                " has no second derivative");
    const PoolPlan& plan = Saved<PoolPlan>::get(context);
    const variable_list saved = context->get_saved_variables();
    OpCall call(kName, saved[0].device());
    PoolJob job = job_for(call, plan, {saved[0], saved[1], saved[2], saved[3]});
    const auto gradient_or_zeros = [&](const char* what, int index, at::IntArrayRef shape) {
      if (!gradients[index].defined())
        gradients[index] = call.output(shape, plan.type, kChannelsLast).zero_();
      return channels_last(call, what, gradients[index], plan.type, shape);
    };
    job.pooled = gradient_or_zeros("the ROIs' gradient", 0, plan.pooled_shape());
    job.patches = gradient_or_zeros("the patches' gradient", 1, plan.patches_shape());
    variable_list results(job.map_count + 2);  // `plan` and `regions` have none.
    for (int i = 0; i < job.map_count; ++i) {
      job.maps[i].adds = i < job.pooled_maps && gradients[kFirstMap + i].defined();
      results[i] = job.maps[i].adds ? gradients[kFirstMap + i].contiguous(kChannelsLast)
                                    : call.output(plan.map_shape(i), plan.type, kChannelsLast);
      job.maps[i].data = results[i].data_ptr();
    }
    const at::Tensor& argmax = saved[4];
    call.run(&Kernels::pool_backward, argmax.defined() ? without_rois(job) : job);
    if (argmax.defined()) call.run(&Kernels::max_pool_backward, {job, argmax.data_ptr<int>()});
    return results;
  }
};

PoolPlan plan_for(const OpCall& call, at::TensorList maps, const RoiBins& bins) {
  call.check_range("the number of maps", static_cast<double>(maps.size()), 1, kMaxLevels);
  call.check_range("the output's height", bins.height, 1, kMaxBins);
  call.check_range("the output's width", bins.width, 1, kMaxBins);
  call.check_range("the sampling ratio", std::max(bins.sampling_ratio, 0), 0, kMaxBins);
  PoolPlan plan;
  plan.type = maps[0].scalar_type();
  PoolJob& job = plan.job;
  job.type = call.element_type(plan.type);
  for (const at::Tensor& map : maps) {
    call.check("a map", map, plan.type, kAnyMap);
    TORCH_CHECK(map.size(2) > 0 && map.size(3) > 0, kName, ": a map of the shape ", map.sizes(),
                " has no pixels");
    job.maps[job.map_count++] = {nullptr, int_size(map, 2), int_size(map, 3), 1};
  }
  job.images = int_size(maps[0], 0);
  job.channels = int_size(maps[0], 1);
  job.pooled_maps = 1;
  job.bins_y = bins.height;
  job.bins_x = bins.width;
  job.sampling_ratio = bins.sampling_ratio;
  job.aligned = bins.aligned;
  job.patch_size = 1;
  return plan;
}

at::Tensor as_coordinates(const at::Tensor& boxes, const PoolPlan& plan) {
  return boxes.detach().to(sum_type(plan.type)).contiguous();
}

PooledPyramid pool(const Pyramid& pyramid, const Regions& regions, const RoiAlignOptions& options,
                   int patch_size) {
  TORCH_CHECK(pyramid.pooled_maps >= 1 && pyramid.pooled_maps <= std::ssize(pyramid.maps), kName, ": ",
              pyramid.pooled_maps, " of ", pyramid.maps.size(), " maps cannot be pooled");
  const at::TensorList maps(pyramid.maps.data(),
                            regions.places.defined() ? pyramid.maps.size() : pyramid.pooled_maps);
  const OpCall call(kName, maps[0].device());
  PoolPlan plan = plan_for(call, maps, {options.size, options.size, options.sampling_ratio, options.aligned});
  plan.mode = options.mode;
  plan.job.margin = options.margin;
  PoolJob& job = plan.job;
  call.check("boxes", regions.boxes, at::kFloat, {job.images, kAnySize, 4});
  call.check("counts", regions.counts, at::kInt, {job.images});
  job.first_level = pyramid.first_level;
  job.pooled_maps = pyramid.pooled_maps;
  job.roi_count = static_cast<int>(job.images * regions.boxes.size(1));
  for (int i = 0; i < job.map_count; ++i) job.maps[i].scale = std::ldexp(1.0, -(pyramid.first_level + i));
  if (regions.places.defined()) {
    call.check("places", regions.places, at::kInt, {job.images, kAnySize, 4});
    job.places_per_image = int_size(regions.places, 1);
    job.patch_size = patch_size;
  }
  const variable_list results = PoolPyramid::apply(
      maps, plan, Regions{as_coordinates(regions.boxes, plan), regions.counts, {}, regions.places});
  return {results[0], results[1],
          Pyramid{variable_list(results.begin() + kFirstMap, results.end()), pyramid.first_level,
                  pyramid.pooled_maps}};
}

}  // namespace

at::Tensor pool_rois(const Pyramid& pyramid, const at::Tensor& boxes, const at::Tensor& counts,
                     const RoiAlignOptions& options) {
  return pool(pyramid, {.boxes = boxes, .counts = counts}, options, 1).rois;
}

PooledPyramid pool_rois_and_patches(const Pyramid& pyramid, const at::Tensor& boxes, const at::Tensor& counts,
                                    const RoiAlignOptions& options, const at::Tensor& places,
                                    int patch_size) {
  TORCH_CHECK(patch_size > 0 && patch_size % 2 == 1, kName, ": the patch size ", patch_size, " is not odd");
  return pool(pyramid, {.boxes = boxes, .counts = counts, .places = places}, options, patch_size);
}

PooledPyramid pool_rois_again(const PooledPyramid& before, const at::Tensor& boxes, const at::Tensor& counts,
                              const RoiAlignOptions& options) {
  return pool(before.again, {.boxes = boxes, .counts = counts}, options, 1);
}

at::Tensor roi_align(const at::Tensor& map, const at::Tensor& rois, double scale, const RoiBins& bins) {
  const OpCall call(kName, map.device());
  const at::TensorList maps(map);
  PoolPlan plan = plan_for(call, maps, bins);
  call.check("rois", rois, rois.scalar_type(), {kAnySize, 5});
  plan.job.maps[0].scale = scale;
  plan.job.roi_count = int_size(rois, 0);
  const Regions regions{.boxes = as_coordinates(rois.narrow(1, 1, 4), plan),
                        .image_of_roi = rois.select(1, 0).to(at::kInt)};
  return PoolPyramid::apply(maps, plan, regions)[0];
}

}  // namespace frcnn
