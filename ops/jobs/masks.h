#pragma once

#include "ops/box.h"
#include "ops/elements.h"
#include "ops/mask_bitmap.h"
#include "ops/options.h"

// The targets, the last layer and the loss of Mask R-CNN's head (He et al., 2017).

namespace frcnn {

// ROIAlign on the bitmap of each positive ROI's object.
struct MaskTargetJob {
  static constexpr int kMaxSamples = 8;  // along each side of a cell

  int images;
  int samples;  // ROIs of an image,
  int rows;     // of which only the first so many can be positive
  int side;
  const Box* boxes;  // [N, samples], as are the next three
  const int64_t* labels;
  const int64_t* matches;
  const float* roi_weights;
  int truth_rows;
  const MaskBitmap* bitmaps;  // [N, truth_rows]
  int64_t bytes_per_image;
  const uint8_t* bytes;
  float* targets;  // [N * rows, side, side]
  float* weights;  // [N * rows]

  struct Source {
    Box box;
    MaskBitmap bitmap;  // of no width if the ROI has no target
    const uint8_t* bytes;
    float weight;
    int samples_x;
    int samples_y;

    FRCNN_HOST_DEVICE float byte(int x, int y) const {
      return x >= 0 && x < bitmap.width && y >= 0 && y < bitmap.height ? bytes[x * bitmap.height + y] : 0.0F;
    }

    FRCNN_HOST_DEVICE float interpolate(float x, float y) const {
      const float column = bitmap.column[0] * x + bitmap.column[1] * y + bitmap.column[2] + 0.5F;
      const float row = bitmap.row[0] * x + bitmap.row[1] * y + bitmap.row[2] + 0.5F;
      if (!(column > 0 && column < static_cast<float>(bitmap.width + 1) && row > 0 &&
            row < static_cast<float>(bitmap.height + 1)))
        return 0;
      const auto right = static_cast<int>(column), lower = static_cast<int>(row);
      const float across = column - static_cast<float>(right), down = row - static_cast<float>(lower);
      return (1 - across) * ((1 - down) * byte(right - 1, lower - 1) + down * byte(right - 1, lower)) +
             across * ((1 - down) * byte(right, lower - 1) + down * byte(right, lower));
    }
  };

  FRCNN_HOST_DEVICE Source source(int row) const {
    const int64_t image = row / rows, at = image * samples + row % rows;
    if (labels[at] <= 0) return {};
    const MaskBitmap bitmap = bitmaps[image * truth_rows + matches[at]];
    if (bitmap.width == 0) return {};
    const auto count = [this](float length, float columns, float bitmap_rows) {
      const float cells = length * larger(::fabsf(columns), ::fabsf(bitmap_rows)) / static_cast<float>(side);
      return cells > 1 ? static_cast<int>(::ceilf(smaller(cells, float{kMaxSamples}))) : 1;
    };
    const Box box = boxes[at];
    return {box,
            bitmap,
            bytes + image * bytes_per_image + bitmap.offset,
            roi_weights[at],
            count(box.width(), bitmap.column[0], bitmap.row[0]),
            count(box.height(), bitmap.column[1], bitmap.row[1])};
  }

  FRCNN_HOST_DEVICE float target(const Source& from, int cell) const {
    if (from.bitmap.width == 0) return 0;
    const float step_x = from.box.width() / static_cast<float>(side * from.samples_x);
    const float step_y = from.box.height() / static_cast<float>(side * from.samples_y);
    const int first_x = cell % side * from.samples_x, first_y = cell / side * from.samples_y;
    float sum = 0;
    for (int x = first_x; x < first_x + from.samples_x; ++x) {
      for (int y = first_y; y < first_y + from.samples_y; ++y) {
        sum += from.interpolate(from.box.x1 + (static_cast<float>(x) + 0.5F) * step_x,
                                from.box.y1 + (static_cast<float>(y) + 0.5F) * step_y);
      }
    }
    return sum / static_cast<float>(UINT8_MAX * from.samples_x * from.samples_y);
  }
};

// Each ROI's logits for its own class alone, and then their probabilities or their loss. `Real` is the type's
// SumOf.
struct MaskJob {
  ElementType type;
  int rows;
  int side;
  int channels;
  const void* hidden;       // [rows, side / 2, side / 2, 2, 2, channels]: the cells in blocks of 2 x 2
  const void* classifiers;  // [rows, channels + 1] Real: the weights, and then the bias

  float* probabilities;  // [rows, side, side]; null for the loss, which has all that follows

  const float* targets;      // [rows, side, side]
  const void* weights;       // [rows] Real
  const double* loss_scale;  // may be null
  void* losses;              // [rows] Real
  void* of_hidden;           // These two are gradients, and are both null if none is needed.
  void* of_classifiers;

  FRCNN_HOST_DEVICE int cells() const { return side * side; }

  // Where a cell of `hidden` lies in `probabilities` and `targets`.
  FRCNN_HOST_DEVICE int64_t place(int64_t row, int cell) const {
    const int block = cell / 4, y = block / (side / 2) * 2 + cell / 2 % 2,
              x = block % (side / 2) * 2 + cell % 2;
    return (row * side + y) * side + x;
  }

  template <typename Real>
  struct CellLoss {
    Real loss;
    Real gradient;  // by the logit, with the loss scale
  };

  // Writes the cell's probability, or gives its share of the binary cross-entropy.
  template <typename Real>
  FRCNN_HOST_DEVICE CellLoss<Real> finish(int row, int cell, Real logit) const {
    const Real falling = std::exp(-larger(logit, -logit));
    const Real probability = (logit < 0 ? falling : 1) / (1 + falling);
    if (probabilities != nullptr) {
      probabilities[place(row, cell)] = static_cast<float>(probability);
      return {};
    }
    const Real weight = static_cast<const Real*>(weights)[row] / static_cast<Real>(cells());
    const Real target = targets[place(row, cell)];
    const auto scale = static_cast<Real>(loss_scale != nullptr ? *loss_scale : 1);
    return {weight * (larger(logit, Real{0}) - logit * target + std::log(1 + falling)),
            weight * scale * (probability - target)};
  }
};

}  // namespace frcnn
