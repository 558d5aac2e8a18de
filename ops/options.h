#pragma once

// The settings of the ops, free of torch so that configs and kernels can hold them.

namespace frcnn {

enum class PoolMode {
  kAlign,
  kMax,  // Fast R-CNN's ROI pooling: the ROI and its bins are rounded to whole pixels. It has no samples.
};

struct RoiAlignOptions {
  int size = 7;  // The output is size x size bins.
  int sampling_ratio =
      0;                // Samples along each side of a bin; 0 takes one for each feature pixel, rounded up.
  bool aligned = true;  // Shifts by half a pixel. Without it, an ROI counts as at least 1 x 1.
  PoolMode mode = PoolMode::kAlign;
  float margin = 0;  // by which an ROI is first widened on each side, as a share of its size
};

// An ROI goes to the map of stride 2^k, with k = floor(kCanonicalLevel + log2(sqrt(area) / kCanonicalSize)
// + kLevelEpsilon), or to the nearest stride that there is.
constexpr int kCanonicalLevel = 4;
constexpr float kCanonicalSize = 224;
constexpr float kLevelEpsilon = 1e-6F;

constexpr int kMaxCandidates = 4096;       // The limit of `top_per_level`, `count` and `samples` below.
constexpr float kMinProposalSide = 1e-3F;  // Narrower boxes are dropped before NMS.
constexpr float kMinDetectionSide = 1e-2F;
constexpr float kLeastVotes = 1e-20F;  // that box voting divides by

struct ProposalOptions {
  int top_per_level = 1000;  // The best anchors of each level enter NMS,
  int count = 1000;          // and the best survivors of all levels leave it.
  float nms_iou = 0.7F;
};

struct RoiSamplerOptions {
  int samples = 512;
  float positive_share = 0.25F;  // at the most; negatives fill the rest
  float foreground_from = 0.5F;

  int most_positives() const { return static_cast<int>(static_cast<float>(samples) * positive_share); }
};

constexpr int kMaxMaskSide = 56;

enum class BoxLoss { kL1, kSmoothL1, kGiou };

struct DetectionOptions {
  float min_score = 0.05F;  // Only higher scores are kept.
  float nms_iou = 0.5F;
  int max_detections = 100;  // At most kMaxCandidates.
  float voting_iou = 1;      // Candidates that overlap a detection by more have a say in its box.
};

}  // namespace frcnn
