#include "detection/infer/detect_split.h"

#include <climits>

#include "common/log.h"
#include "data/images/tiles.h"
#include "detection/infer/detect_frames.h"

namespace frcnn {

std::optional<std::vector<std::vector<Detection>>> detect_split(World& world, const Detector& detector,
                                                                const Split& split,
                                                                const std::stop_token& stop) {
  const auto packed = share_among_ranks(world, split.images.size(), [&](const std::vector<size_t>& share) {
    const MutedLog muted(!world.leads());
    FloatLists own;
    const auto read = [&](size_t turn) {
      return read_input_image(split.images[share[turn]], detector.input());
    };
    const auto use = [&](size_t turn, const Frame&, const Findings& found) {
      set_status_line(fmt::format("evaluating {}: image {} of {}", split.name, turn + 1, share.size()));
      own.push_back(pack_detections(found.detections));
      world.note_work();
      return !stop.stop_requested();
    };
    detect_frames(detector, {share.size(), read}, use, stop);
    set_status_line("");
    return own;
  });
  if (!packed) return std::nullopt;
  std::vector<std::vector<Detection>> all(packed->size());
  std::ranges::transform(*packed, all.begin(), unpack_detections);
  return all;
}

int detection_limit(const Config& config, const Split& split) {
  size_t views = 1;
  for (const ImageRecord& image : split.images) {
    size_t tiles = 0;
    for (const ImageSize level : tile_levels(image.size, config.input))
      tiles += cover_with_tiles(level, config.input).size();
    views = std::max(views, tiles);
  }
  return static_cast<int>(std::min<size_t>(views * config.test.detections.max_detections, INT_MAX));
}

}  // namespace frcnn
