#include "ops/maps.h"

#include "ops/op_call.h"

namespace frcnn {
namespace {

constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

const void* read_map(OpCall& call, const at::Tensor& map, int64_t channels = kAnySize) {
  return call.input("the map", map, map.scalar_type(), {kAnySize, channels, kAnySize, kAnySize},
                    kChannelsLast);
}

ImageSize size_of(const at::Tensor& map) {
  return {static_cast<int>(map.size(2)), static_cast<int>(map.size(3))};
}

void require_even_sides(const char* name, const at::Tensor& map) {
  TORCH_CHECK(map.size(2) % 2 == 0 && map.size(3) % 2 == 0, name, ": a map of the shape ", map.sizes(),
              " has an odd side");
}

at::Tensor shrink(const char* name, const at::Tensor& map, bool takes_maximum) {
  OpCall call(name, map.device());
  const void* input = read_map(call, map);
  if (!takes_maximum) require_even_sides(name, map);
  at::Tensor result = call.output({map.size(0), map.size(1), (map.size(2) + 1) / 2, (map.size(3) + 1) / 2},
                                  map.scalar_type(), kChannelsLast);
  call.run(&Kernels::shrink, {.type = call.element_type(map.scalar_type()),
                              .takes_maximum = takes_maximum,
                              .images = static_cast<int>(map.size(0)),
                              .from = size_of(map),
                              .to = size_of(result),
                              .channels = static_cast<int>(map.size(1)),
                              .input = input,
                              .output = result.data_ptr()});
  return result;
}

}  // namespace

at::Tensor max_pool_map(const at::Tensor& map) { return shrink("max_pool_map", map, /*takes_maximum=*/true); }

at::Tensor sum_pool_map(const at::Tensor& map) {
  return shrink("sum_pool_map", map, /*takes_maximum=*/false);
}

at::Tensor sum_channels(const at::Tensor& map) {
  OpCall call("sum_channels", map.device());
  const void* values = read_map(call, map);
  at::Tensor sums = call.output({map.size(1)}, map.scalar_type());
  call.run(&Kernels::sum_channels, {.type = call.element_type(map.scalar_type()),
                                    .cells = map.size(0) * map.size(2) * map.size(3),
                                    .channels = static_cast<int>(map.size(1)),
                                    .values = values,
                                    .sums = sums.data_ptr()});
  return sums;
}

at::Tensor space_to_depth(const at::Tensor& images) {
  OpCall call("space_to_depth", images.device());
  const void* input = read_map(call, images, 3);
  require_even_sides("space_to_depth", images);
  constexpr int kFrame = kBlocksBefore + kBlocksAfter;
  at::Tensor blocks =
      call.output({images.size(0), kBlockChannels, images.size(2) / 2 + kFrame, images.size(3) / 2 + kFrame},
                  images.scalar_type(), kChannelsLast);
  call.run(&Kernels::space_to_depth, {.type = call.element_type(images.scalar_type()),
                                      .images = static_cast<int>(images.size(0)),
                                      .pixels = size_of(images),
                                      .blocks = size_of(blocks),
                                      .input = input,
                                      .output = blocks.data_ptr()});
  return blocks;
}

}  // namespace frcnn
