#pragma once

#include "ops/anchor_grid.h"
#include "ops/jobs/ranking.h"
#include "ops/options.h"
#include "ops/rotated_box.h"

// NMS, and the proposals and detections of Faster R-CNN (Ren et al., 2015). Each job writes all of its
// outputs, padding included.

namespace frcnn {

// Greedy NMS within each of several lists, which are sorted best first.
struct NmsJob {
  bool is_double;
  int lists;
  int capacity;
  const void* boxes;  // [lists, capacity, 4] float or double
  const int* counts;  // [lists]
  double threshold;   // a value of the boxes' type
  int limit;          // A list ends with its survivor of this number.
  int* kept;          // [lists, limit]: the survivors' positions, then zeros
  int* kept_counts;   // [lists]
};

struct ProposalJob {
  int images;
  AnchorGrid grid;
  AnyArray heads[kMaxLevels];  // [N, H, W, channels]
  int channels[kMaxLevels];
  const ImageSize* image_sizes;
  ProposalOptions options;
  Box* boxes;   // [N, options.count]
  int* counts;  // [N]

  FRCNN_HOST_DEVICE int64_t cell_offset(int image, int level, int cell) const {
    const AnchorLevel& anchors = grid.levels[level];
    return (int64_t{image} * anchors.height * anchors.width + cell) * channels[level];
  }

  FRCNN_HOST_DEVICE Rank rank(int image, int level, int cell, int shape) const {
    const float logit = heads[level][cell_offset(image, level, cell) + shape];
    return rank_by_score(logit, cell * grid.levels[level].shape_count + shape);
  }

  FRCNN_HOST_DEVICE Box box(int image, int level, int anchor) const {
    const int shapes = grid.levels[level].shape_count;
    const AnyArray& head = heads[level];
    const int64_t at = cell_offset(image, level, anchor / shapes) + shapes + 4 * (anchor % shapes);
    const BoxDeltas deltas{head[at], head[at + 1], head[at + 2], head[at + 3]};
    return clip(decode(deltas, grid.levels[level].at(anchor), kRpnCoder), image_sizes[image]);
  }
};

// What turns the logits of one ROI into probabilities.
struct Softmax {
  float largest;
  float sum;
};

// What an ROI says about the box of one class. It has no box unless its trust is positive.
struct Vote {
  float trust;
  Box box;
};

// Candidate `roi * classes + label` of an image is that ROI's box for that class. Between the stages of a
// cascade, `apply_deltas` takes the fields that `box` reads, and writes `boxes` as [N, rois].
struct DetectionJob {
  int images;
  int rois;       // of each image
  int classes;    // without the background
  AnyArray head;  // [N * rois, width]: 1 + classes logits, then as many groups of four deltas
  int width;
  bool shares_box;  // There is one group only.
  CoderWeights coder;
  const Box* proposals;
  const int* proposal_counts;
  const ImageSize* image_sizes;
  DetectionOptions options;
  Box* boxes;  // [N, options.max_detections], as are `scores` and `labels`
  float* scores;
  int* labels;
  int* counts;  // [N]

  // These are null for upright boxes.
  const float* overlaps;   // [N, rois, rois]: the IoUs of the ROIs' rotated boxes
  const float* qualities;  // [N * rois]: factors for their scores
  const float* moments;    // [N * rois, kMomentCount]
  float* voted_moments;    // [N, options.max_detections, kMomentCount]

  FRCNN_HOST_DEVICE int64_t row(int image, int roi) const { return int64_t{image} * rois + roi; }

  // What NMS and voting go by, for two ROIs with these boxes.
  FRCNN_HOST_DEVICE float overlap(int image, int roi, const Box& own, int other, const Box& others) const {
    return overlaps != nullptr ? overlaps[row(image, roi) * rois + other] : iou(own, others);
  }

  FRCNN_HOST_DEVICE Softmax softmax(int64_t at_row) const {
    const int64_t first = at_row * width;
    Softmax result{head[first], 0};
    for (int i = 1; i <= classes; ++i) result.largest = larger(result.largest, head[first + i]);
    for (int i = 0; i <= classes; ++i) result.sum += ::expf(head[first + i] - result.largest);
    if (qualities != nullptr) result.sum /= qualities[at_row];
    return result;
  }

  FRCNN_HOST_DEVICE float score(int64_t at_row, int label, const Softmax* rows) const {
    return ::expf(head[at_row * width + label + 1] - rows[at_row].largest) / rows[at_row].sum;
  }

  FRCNN_HOST_DEVICE Box box(int image, int roi, int label) const {
    const int64_t at = row(image, roi) * width + classes + 1 + (shares_box ? 0 : 4 * (label + 1));
    const BoxDeltas shift{head[at], head[at + 1], head[at + 2], head[at + 3]};
    return clip(decode(shift, proposals[row(image, roi)], coder), image_sizes[image]);
  }

  FRCNN_HOST_DEVICE void write_decoded(int at_row) const {
    boxes[at_row] = box(at_row / rois, at_row % rois, 0);
  }

  // Unranked if the score is too low or the box too thin.
  FRCNN_HOST_DEVICE Rank rank(int image, int roi, int label, const Softmax* rows) const {
    const float probability = score(row(image, roi), label, rows);
    const bool passes =
        probability > options.min_score && has_sides(box(image, roi, label), kMinDetectionSide);
    return passes ? rank_by_score(probability, roi * classes + label) : kUnranked;
  }

  FRCNN_HOST_DEVICE bool votes() const { return options.voting_iou < 1; }
  FRCNN_HOST_DEVICE int voters(int image) const { return bounded(proposal_counts[image], rois); }

  FRCNN_HOST_DEVICE Vote vote_of(int image, int roi, int label, const Softmax* rows) const {
    const float trust = score(row(image, roi), label, rows) - options.min_score;
    return {trust, trust > 0 ? box(image, roi, label) : Box{}};
  }

  // Box voting (Gidaris and Komodakis, 2015). A vote weighs as much as its score and overlap exceed their
  // limits, so that rounding cannot tip one. `ask(roi, label)` gives `vote_of`.
  template <typename Ask, typename Count>
  FRCNN_HOST_DEVICE float count_votes(int image, int roi, int label, const Ask& ask,
                                      const Count& count) const {
    const Box own = box(image, roi, label);
    float total = 0;
    for (int voter = 0; votes() && voter < voters(image); ++voter) {
      const auto [trust, vote] = ask(voter, label);
      if (!(trust > 0)) continue;
      const float weight = trust * (overlap(image, roi, own, voter, vote) - options.voting_iou);
      if (!(weight > 0)) continue;
      count(weight, voter, vote);
      total += weight;
    }
    return larger(total, kLeastVotes);
  }

  template <typename Ask>
  FRCNN_HOST_DEVICE Box voted_box(int image, int roi, int label, const Ask& ask) const {
    const Box own = box(image, roi, label);
    Box shift{};
    const float total =
        count_votes(image, roi, label, ask, [&](float weight, int /*voter*/, const Box& vote) {
          shift = {shift.x1 + weight * (vote.x1 - own.x1), shift.y1 + weight * (vote.y1 - own.y1),
                   shift.x2 + weight * (vote.x2 - own.x2), shift.y2 + weight * (vote.y2 - own.y2)};
        });
    return {own.x1 + shift.x1 / total, own.y1 + shift.y1 / total, own.x2 + shift.x2 / total,
            own.y2 + shift.y2 / total};
  }

  template <typename Ask>
  FRCNN_HOST_DEVICE void vote_on_moments(int image, int roi, int label, const Ask& ask, float* voted) const {
    const float* own = moments + row(image, roi) * kMomentCount;
    float shift[kMomentCount] = {};
    const float total =
        count_votes(image, roi, label, ask, [&](float weight, int voter, const Box& /*vote*/) {
          const float* vote = moments + row(image, voter) * kMomentCount;
          for (int i = 0; i < kMomentCount; ++i) shift[i] += weight * (vote[i] - own[i]);
        });
    for (int i = 0; i < kMomentCount; ++i) voted[i] = own[i] + shift[i] / total;
  }

  // Writes padding for an unranked candidate.
  FRCNN_HOST_DEVICE void write(int image, int slot, Rank candidate, const Softmax* rows) const {
    write(image, slot, candidate, rows, [&](int roi, int label) { return vote_of(image, roi, label, rows); });
  }

  template <typename Ask>
  FRCNN_HOST_DEVICE void write(int image, int slot, Rank candidate, const Softmax* rows,
                               const Ask& ask) const {
    const bool real = candidate != kUnranked;
    const int roi = real ? static_cast<int>(index_of(candidate) / classes) : 0;
    const int label = real ? static_cast<int>(index_of(candidate) % classes) : 0;
    const int64_t at = int64_t{image} * options.max_detections + slot;
    boxes[at] = real ? voted_box(image, roi, label, ask) : Box{};
    scores[at] = real ? score(row(image, roi), label, rows) : 0.0F;
    labels[at] = label;
    if (moments == nullptr) return;
    for (int i = 0; i < kMomentCount; ++i) voted_moments[at * kMomentCount + i] = 0;
    if (real) vote_on_moments(image, roi, label, ask, voted_moments + at * kMomentCount);
  }
};

}  // namespace frcnn
