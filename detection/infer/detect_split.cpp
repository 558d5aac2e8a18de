#include "detection/infer/detect_split.h"

#include <climits>

#include "common/log.h"
#include "data/images/tiles.h"
#include "detection/dist/muted_log.h"
#include "detection/infer/detect_frames.h"

namespace frcnn {

std::optional<std::vector<std::vector<Detection>>> detect_split(World& world, const Detector& detector,
                                                                const Split& split,
                                                                const std::function<bool()>& keep_going) {
  return share_among_ranks<Detection>(world, split.images.size(), [&](const std::vector<size_t>& share) {
    const MutedLog muted(!world.leads());
    std::vector<std::vector<Detection>> own;
    const auto read = [&](size_t turn) {
      return read_input_image(split.images[share[turn]], detector.input());
    };
    detect_frames(detector, {share.size(), read}, [&](size_t turn, const Frame&, Findings found) {
      set_status_line(fmt::format("evaluating {}: image {} of {}", split.name, turn + 1, share.size()));
      own.push_back(std::move(found.detections));
      world.note_work();
      return keep_going();
    });
    set_status_line("");
    return own;
  });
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
