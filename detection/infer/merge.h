#pragma once

#include <vector>

#include "data/detection.h"

namespace frcnn {

// What was found in one part of an image. All boxes are in pixels of the image.
struct View {
  Box part;
  std::vector<Detection> detections;
};

// One detection for each object that the overlapping `tiles` show, whole or in pieces. `whole` is the view of
// the entire image, which adds the objects that are too large for them.
std::vector<Detection> merge_tiles(const std::vector<View>& tiles, const View& whole);

// Sorts them, best first, and drops each that overlaps a better one by more than `most_iou`.
void suppress_overlaps(std::vector<Detection>& detections, float most_iou, bool across_classes);

}  // namespace frcnn
