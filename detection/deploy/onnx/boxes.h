#pragma once

#include <optional>

#include "detection/deploy/onnx/graph.h"
#include "ops/box.h"
#include "ops/options.h"

// The box arithmetic that proposals and detections share. Boxes come in G groups of R that NMS treats apart.
// As "planes" they are [4, G, R], one plane for each of x1, y1, x2, y2, which keeps inner loops long.

namespace frcnn {

// Runtimes may compute in fp16, so no value here may leave its range: from 6e-5 to 65504.
constexpr float kNoScore = -1e4F;  // of a dropped box, and of padding

// A list of n boxes. Padding is zero but for its score.
struct OnnxBoxes {
  OnnxValue boxes;   // [n, 4] float32
  OnnxValue scores;  // [n] float32
  OnnxValue groups;  // [n] int64
};

// [R, 4] as planes of one group.
inline OnnxValue as_planes(const OnnxValue& rows) { return rows.transpose({1, 0}).unsqueeze(1); }

// `decode` and `clip`, on planes. `references` may have a single group; `image_size` is int64 height and
// width.
OnnxValue decode_planes(const OnnxValue& deltas, const OnnxValue& references, CoderWeights weights,
                        const OnnxValue& image_size);

struct Suppression {
  float min_side;
  std::optional<float> min_score;  // Only higher scores are kept. Without it the scores are logits.
  float iou;
  int most_per_group;
};

// The boxes that pass the limits and survive NMS within their group. `scores` is [G, R].
OnnxBoxes suppress(const OnnxValue& planes, const OnnxValue& scores, const Suppression& limits);

// Those of a list that survive NMS, whatever their groups, without its padding.
OnnxBoxes suppress_across_groups(const OnnxBoxes& list, float iou, int length);

// The boxes of `list` after box voting among the `planes` and `scores` that it was chosen from.
OnnxValue vote(const OnnxBoxes& list, const OnnxValue& planes, const OnnxValue& scores,
               const DetectionOptions& options);

// Scales `weights` so that they add up to 1 along `axis`, unless they are all zero.
OnnxValue shares_of_votes(const OnnxValue& weights, int axis);

enum class Padding {
  kToCount,
  kOneRow,  // as little as keeps the list from being empty
};

// The `count` best of all the lists, best first; of equals, the earlier.
OnnxBoxes keep_best(const std::vector<OnnxBoxes>& lists, int count, Padding padding);

struct OnnxRanking {
  OnnxValue scores;
  OnnxValue indices;
};

// The `count` best of a list, or all of it if it `may_be_shorter`.
OnnxRanking top_k(const OnnxValue& scores, int count, bool may_be_shorter);
OnnxRanking top_k(const OnnxValue& scores, const OnnxValue& count);  // int64 [1]

// bool: the scores that are neither dropped nor padding.
inline OnnxValue is_real(const OnnxValue& scores) { return scores.op("Greater", {kNoScore}); }

}  // namespace frcnn
