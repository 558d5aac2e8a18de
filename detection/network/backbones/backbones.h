#pragma once

#include <algorithm>
#include <array>

#include "detection/network/builder.h"

namespace frcnn {

constexpr const char* kBackbonePrefix = "backbone.body.";  // of the names of a backbone's layers

struct BackboneName {
  std::string_view name;  // a value of model.backbone
  std::string_view
      imagenet;  // what model.weights=imagenet means. Saved configs rely on it, so it never changes.
};

struct BackboneFamily {
  std::vector<BackboneName> (*variants)();  // from the smallest
  bool uses_model_norm;
  void (*validate)(const ModelOptions& options);  // refuses what the family cannot do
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

std::string resnet_layer_in_detectron2(const std::string& ours);  // without their prefix

std::vector<BackboneName> list_backbones();
const BackboneFamily& family_of(std::string_view backbone);

// Adds the backbone with its neck to an empty network.
void describe_backbone(Network& network, const ModelOptions& options);

// For a family's table, whose rows begin with the fields of BackboneName.
template <const auto& kTable>
std::vector<BackboneName> names_in() {
  std::vector<BackboneName> names;
  names.reserve(kTable.size());
  for (const auto& row : kTable) names.push_back({row.name, row.imagenet});
  return names;
}

template <typename Row, size_t kRows>
const Row& row_of(const std::array<Row, kRows>& table, const ModelOptions& options) {
  return *std::ranges::find(table, options.backbone, &Row::name);
}

}  // namespace frcnn
