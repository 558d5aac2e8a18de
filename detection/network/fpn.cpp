// Feature Pyramid Networks (Lin et al., 2017).

#include "detection/network/builder.h"

namespace frcnn {

Layer head_convolution(const std::string& prefix, int kernel, Init init, const ModelOptions& options) {
  return {.name = prefix + ".0",
          .norm = prefix + ".1",
          .norm_kind = options.head_norm,
          .out_channels = options.fpn_channels,
          .kernel = kernel,
          .padding = kernel / 2,
          .has_bias = options.head_norm == Norm::kNone,
          .init = init};
}

std::vector<GraphValue> add_feature_pyramid(GraphBuilder& builder, const std::vector<GraphValue>& stages,
                                            const ModelOptions& options) {
  const auto conv = [&](const char* kind, int level, int kernel) {
    const std::string prefix = fmt::format("backbone.fpn.{}_blocks.{}", kind, level);
    return head_convolution(prefix, kernel, Init::kXavierUniform, options);
  };
  std::vector<GraphValue> maps(4);
  GraphValue merged;
  for (int level = 3; level >= 0; --level) {
    merged = builder.apply(conv("inner", level, 1), stages.at(level),
                           {.residual = merged.index, .upsample_residual = level < 3});
    maps[level] = builder.apply(conv("layer", level, 3), merged);
  }
  maps.push_back(builder.apply(Node{.op = Op::kSubsample}, maps.back()));
  return maps;
}

}  // namespace frcnn
