#include "data/dataset/options.h"

#include <array>
#include <set>

#include "common/encoding.h"
#include "common/require.h"
#include "common/text.h"
#include "ops/anchor_grid.h"
#include "ops/options.h"

namespace frcnn {

const char* format_name(DataFormat format) {
  constexpr std::array kNames{"auto", "coco", "voc", "yolo", "cvat", "labelme", "csv", "dota"};
  return kNames.at(static_cast<size_t>(format));
}

std::vector<std::string> DataOptions::paths() const {
  std::vector<std::string> all = more_paths;
  all.insert(all.begin(), path);
  return all;
}

void DataOptions::set_paths(const std::vector<std::string>& all) {
  path = all.empty() ? "" : all.front();
  more_paths.assign(all.begin() + (all.empty() ? 0 : 1), all.end());
}

void DataOptions::validate() const {
  for (const auto& [from, to] : rename) {
    if (trim(to).empty())
      throw InputError("data.rename gives '{}' no name; data.classes leaves classes out", printable(from));
  }
  require_between("data.holdout_share", holdout_share, 0.001, 0.9);
  require_between("data.max_unreadable_share", max_unreadable_share, 0, 0.5);
  require_between("data.workers", workers, 0, 256);
  require_between("data.prefetch", prefetch, 1, 64);
  if (!encoding.empty() && !is_known_encoding(encoding)) {
    throw InputError("data.encoding is '{}', but must be a name such as gbk, big5, shift_jis or windows-1251",
                     encoding);
  }
  std::set<std::string> seen;
  for (const std::string& name : classes) {
    if (!seen.insert(name).second) throw InputError("data.classes lists '{}' twice", name);
  }
}

void InputOptions::validate() const {
  require_between("input.short_side", short_side, 16, 4096);
  require_between("input.max_side", max_side, 16, 8192);
  if (max_side < short_side) {
    throw InputError("input.short_side is {}, above input.max_side of {}; raise that too", short_side,
                     max_side);
  }
  if (bit_depth != 0) require_between("input.bit_depth", bit_depth, 8, 16);
  if (tile != 0) require_between("input.tile", tile, 32, 16384);
  require_between("input.tile_overlap", tile_overlap, 0.1, 0.75);
  require_list("input.mean", mean, 3, 3, 0, 1);
  require_list("input.std", std, 3, 3, 1e-3, 1);
}

void AugmentOptions::validate() const {
  require_list("augment.scales", scales, 1, 16, 0.1, 2);
  require_between("augment.horizontal_flip", horizontal_flip, 0, 1);
  require_between("augment.vertical_flip", vertical_flip, 0, 1);
  require_between("augment.quarter_turns", quarter_turns, 0, 1);
  require_between("augment.rotation", rotation, 0, 1);
  require_between("augment.max_degrees", max_degrees, 0, 180);
  require_list("augment.zoom", zoom, 2, 2, 0.05, 8);
  if (zoom.front() > zoom.back()) {
    throw InputError("augment.zoom is [{:g}, {:g}], but the least must come first", zoom.front(),
                     zoom.back());
  }
  require_between("augment.crop", crop, 0.1, 1);
  for (const auto& [key, share] : {std::pair{"augment.mosaic", mosaic},
                                   {"augment.copy_paste", copy_paste},
                                   {"augment.color.brightness", color.brightness},
                                   {"augment.color.contrast", color.contrast},
                                   {"augment.color.saturation", color.saturation}}) {
    if (share != kByLength) require_between(key, share, 0, 1);
  }
  require_between("augment.plain_share", plain_share, 0, 1);
  require_between("augment.min_visible", min_visible, 0, 0.99);
  require_between("augment.color.hue", color.hue, 0, 0.5);
  require_between("augment.repeat_below", repeat_below, 0, 1);
}

void AnchorOptions::validate(MapLevels levels) const {
  require_list("model.anchors.sizes", sizes, levels.count, levels.count > 1 ? levels.count : kMaxAnchorShapes,
               4, 8192);
  require_list("model.anchors.ratios", ratios, 1, kMaxAnchorShapes, 0.0625, 16);
  if (shapes_per_cell(levels) > kMaxAnchorShapes) {
    throw InputError("model.anchors.sizes times model.anchors.ratios makes {} anchors a cell; the most is {}",
                     shapes_per_cell(levels), kMaxAnchorShapes);
  }
}

void AnchorSamplerOptions::validate() const {
  require_between("train.anchors.foreground_from", foreground_from, 0.01, 1);
  require_between("train.anchors.background_below", background_below, 0.01, foreground_from);
  require_between("train.anchors.samples", samples, 2, kMaxCandidates);
  require_between("train.anchors.positive_share", positive_share, 1.0 / samples, 1);
}

void ClassWeightOptions::validate() const {
  require_between("loss.class_weights.beta", beta, 0, 0.999999);
  for (const auto& [name, weight] : by_name) {
    require_between(fmt::format("loss.class_weights.by_name.{}", name), weight, 0, 1000);
  }
}

}  // namespace frcnn
