#pragma once

#include "ops/jobs/ranking.h"
#include "ops/options.h"
#include "ops/random.h"

namespace frcnn {

// A candidate's match is the index of a true box, or one of these.
constexpr int kBackground = -1;
constexpr int kNeverSampled = -2;

// Fast R-CNN's ROI sampling (Girshick, 2015). An image's candidates are its rows of proposals followed by its
// rows of true boxes.
struct SamplingJob {
  int images;
  int proposal_rows;
  int truth_rows;
  const Box* proposals;
  const int* proposal_counts;
  const Box* truth;
  const int* truth_labels;
  const float* truth_weights;
  const int* truth_counts;
  const int64_t* keys;
  RoiSamplerOptions options;
  CoderWeights coder;
  int max_positives;
  Box* boxes;  // [N, options.samples], as are the next four
  int64_t* labels;
  BoxDeltas* targets;
  float* weights;
  int64_t* matches;
  int* counts;  // [N]

  FRCNN_HOST_DEVICE int candidates() const { return proposal_rows + truth_rows; }

  FRCNN_HOST_DEVICE Box box(int64_t image, int candidate) const {
    return candidate < proposal_rows ? proposals[image * proposal_rows + candidate]
                                     : truth[image * truth_rows + candidate - proposal_rows];
  }

  FRCNN_HOST_DEVICE bool is_real(int64_t image, int candidate) const {
    if (candidate < proposal_rows) return candidate < proposal_counts[image];
    const int row = candidate - proposal_rows;
    return row < truth_counts[image] && truth_labels[image * truth_rows + row] > 0;
  }

  FRCNN_HOST_DEVICE int match(int64_t image, int candidate) const {
    const Box own = box(image, candidate);
    if (!is_real(image, candidate) || !has_sides(own, 0) || !(own.area() < 1e30F)) return kNeverSampled;
    int best = kBackground;
    float best_iou = -1;
    bool ignored = false;
    const int count = bounded(truth_counts[image], truth_rows);
    for (int row = 0; row < count; ++row) {
      const Box other = truth[image * truth_rows + row];
      if (truth_labels[image * truth_rows + row] <= 0) {
        ignored = ignored || mostly_inside(own, other);
      } else if (const float overlap = iou(own, other); overlap > best_iou) {
        best = row;
        best_iou = overlap;
      }
    }
    if (best_iou >= options.foreground_from) return best;
    return ignored ? kNeverSampled : kBackground;
  }

  // The highest ranks are drawn. Their order does not depend on the amount of padding.
  FRCNN_HOST_DEVICE Rank rank(int image, int candidate) const {
    const int counter = candidate < proposal_rows ? 2 * candidate : 2 * (candidate - proposal_rows) + 1;
    const uint64_t bits = random_bits(static_cast<uint64_t>(keys[image]), counter);
    return rank_by_bits(static_cast<uint32_t>(bits >> 32), candidate);
  }

  FRCNN_HOST_DEVICE void write(int64_t image, int slot, int candidate, int matched) const {
    const int64_t at = image * options.samples + slot;
    const int64_t row = image * truth_rows + matched;
    const Box own = box(image, candidate);
    boxes[at] = own;
    labels[at] = matched >= 0 ? truth_labels[row] : 0;
    targets[at] = matched >= 0 ? encode(truth[row], own, coder) : BoxDeltas{};
    weights[at] = matched >= 0 ? truth_weights[row] : 1.0F;
    matches[at] = larger(matched, 0);
  }

  FRCNN_HOST_DEVICE void write_padding(int64_t image, int slot) const {
    const int64_t at = image * options.samples + slot;
    boxes[at] = {};
    labels[at] = 0;
    targets[at] = {};
    weights[at] = 0;
    matches[at] = 0;
  }
};

}  // namespace frcnn
