#include "ops/maps.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

const void* read_map(OpCall& call, const at::Tensor& map, int64_t channels = kAnySize) {
  return call.input("the map", map, map.scalar_type(), {kAnySize, channels, kAnySize, kAnySize},
                    kChannelsLast);
}

ImageSize size_of(const at::Tensor& map) { return {int_size(map, 2), int_size(map, 3)}; }

void require_even_sides(const char* name, const at::Tensor& map) {
  TORCH_CHECK(map.size(2) % 2 == 0 && map.size(3) % 2 == 0, name, ": a map of the shape ", map.sizes(),
              " has an odd side");
}

at::Tensor downsample(const char* name, const at::Tensor& map, bool takes_maximum) {
  OpCall call(name, map.device());
  const at::ScalarType type = map.scalar_type();
  DownsampleJob job{
      .type = call.element_type(type), .takes_maximum = takes_maximum, .input = read_map(call, map)};
  if (!takes_maximum) require_even_sides(name, map);
  job.images = int_size(map, 0);
  job.channels = int_size(map, 1);
  job.from = size_of(map);
  job.to = {(job.from.height + 1) / 2, (job.from.width + 1) / 2};
  at::Tensor result = call.output_for(job.output, {job.images, job.channels, job.to.height, job.to.width},
                                      type, kChannelsLast);
  call.run(&Kernels::downsample, job);
  return result;
}

}  // namespace

at::Tensor max_pool_map(const at::Tensor& map) {
  return downsample("max_pool_map", map, /*takes_maximum=*/true);
}

at::Tensor sum_pool_map(const at::Tensor& map) {
  return downsample("sum_pool_map", map, /*takes_maximum=*/false);
}

at::Tensor sum_channels(const at::Tensor& map) {
  OpCall call("sum_channels", map.device());
  ChannelSumJob job{.type = call.element_type(map.scalar_type()), .values = read_map(call, map)};
  job.cells = map.size(0) * map.size(2) * map.size(3);
  job.channels = int_size(map, 1);
  at::Tensor sums = call.output_for(job.sums, {job.channels}, map.scalar_type());
  call.run(&Kernels::sum_channels, job);
  return sums;
}

at::Tensor space_to_depth(const at::Tensor& images) {
  OpCall call("space_to_depth", images.device());
  SpaceToDepthJob job{.type = call.element_type(images.scalar_type()), .input = read_map(call, images, 3)};
  require_even_sides("space_to_depth", images);
  constexpr int kFrame = kBlocksBefore + kBlocksAfter;
  job.images = int_size(images, 0);
  job.pixels = size_of(images);
  job.blocks = {job.pixels.height / 2 + kFrame, job.pixels.width / 2 + kFrame};
  at::Tensor blocks =
      call.output_for(job.output, {job.images, kBlockChannels, job.blocks.height, job.blocks.width},
                      images.scalar_type(), kChannelsLast);
  call.run(&Kernels::space_to_depth, job);
  return blocks;
}

}  // namespace frcnn
