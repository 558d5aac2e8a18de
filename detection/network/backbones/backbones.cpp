#include "detection/network/backbones/backbones.h"

namespace frcnn {

std::vector<BackboneName> list_backbones() {
  std::vector<BackboneName> all;
  for (const BackboneFamily* family : kBackboneFamilies)
    std::ranges::copy(family->variants(), back_inserter(all));
  return all;
}

const BackboneFamily& family_of(std::string_view backbone) {
  for (const BackboneFamily* family : kBackboneFamilies) {
    if (std::ranges::count(family->variants(), backbone, &BackboneName::name) > 0) return *family;
  }
  throw InputError("there is no backbone '{}'", backbone);
}

void describe_backbone(Network& network, const ModelOptions& options) {
  GraphBuilder builder(network.layers, network.backbone, options.norm_epsilon);
  std::vector<GraphValue> maps;
  const BackboneFamily& family = family_of(options.backbone);
  GraphValue value{0, 3};
  const bool has_pyramid = options.neck == Neck::kFpn;
  for (int stage = 0; stage < (has_pyramid ? 4 : 3); ++stage) {
    value = family.add_stage(builder, value, stage, options);
    if (has_pyramid || stage == 2) maps.push_back(family.add_exit(builder, value, stage));
  }
  if (has_pyramid) maps = add_feature_pyramid(builder, maps, options);
  for (const GraphValue map : maps) builder.output(map);
  network.levels = options.levels();
  network.map_channels = maps.front().channels;
}

}  // namespace frcnn
