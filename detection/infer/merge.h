#pragma once

#include "detection/infer/stitch.h"

namespace frcnn {

// One detection for each object, whatever its size. Each of `levels` shows the image at half the scale of the
// one before. examples/python/tiles.py does the same for an ONNX export, and has to change with this.
std::vector<Detection> merge_tiles(const std::vector<TileLevel>& levels);

// Sorts them, best first, and drops each that overlaps a better one by more than `most_iou`: by their rotated
// boxes, if they have any.
void suppress_overlaps(std::vector<Detection>& detections, float most_iou, bool across_classes);

}  // namespace frcnn
