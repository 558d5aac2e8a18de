#pragma once

#include <algorithm>
#include <array>

#include "detection/network/builder.h"

namespace frcnn {

constexpr const char* kBackbonePrefix = "backbone.body.";  // of the names of a backbone's layers

struct BackboneFamily {
  bool (*includes)(Backbone backbone);
  // Adds one of its four stages, and returns a map of stride 4 << stage. Stage 0 reads the image.
  GraphValue (*add_stage)(GraphBuilder& builder, GraphValue input, int stage, const ModelOptions& options);
  const char* telltale;  // a tensor by which a published image classifier of the family is known
  // Our name for a tensor of such a classifier; empty for one that a detector has no use for.
  std::string (*our_name)(const std::string& published);
  // New layers between a stage's map and the neck.
  GraphValue (*add_exit)(GraphBuilder& builder, GraphValue map, int stage) = [](GraphBuilder&, GraphValue map,
                                                                                int) { return map; };
};

extern const BackboneFamily kResNets, kConvNexts;

inline constexpr std::array kBackboneFamilies{&kResNets, &kConvNexts};

inline const BackboneFamily& family_of(Backbone backbone) {
  return **std::ranges::find_if(kBackboneFamilies,
                                [&](const auto* family) { return family->includes(backbone); });
}

}  // namespace frcnn
