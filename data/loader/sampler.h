#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset/dataset.h"
#include "data/dataset/options.h"

// Batches grouped by aspect ratio, with the repeat-factor sampling of LVIS (Gupta et al., 2019).

namespace frcnn {

// One step's global batch.
struct StepPlan {
  ImageSize canvas;
  double scale = 1;
  std::vector<int> images;                   // indices into the split
  std::vector<uint64_t> keys;                // one for each image: the source of all its random choices
  std::vector<std::vector<int>> companions;  // for each image: the others of its mosaic, if it is in one
  std::vector<int> donors;  // for each image: the one whose objects are pasted onto it, or -1
};

// How often an epoch shows each image, on average: sqrt(threshold / f) for the rarest of its classes, where f
// is the share of the images that have the class, and at least 1.
std::vector<double> repeat_factors(const Split& split, double threshold);

// Decides what each step trains on, as a function of the seed and the step alone. A batch holds images of
// like aspect ratio at one scale, so a run has few canvas shapes and little padding. An epoch shows every
// image, once for each tile of its area, and those with rare classes more often if asked; a group's last
// batch is filled up with images that it has already shown.
class Sampler {
 public:
  Sampler(const Split& split, const InputOptions& input, const AugmentOptions& augment, int batch_size,
          uint64_t seed);

  int steps_per_epoch() const { return steps_per_epoch_; }
  std::vector<ImageSize> canvases() const;  // each distinct shape once

  StepPlan plan(int step);  // Not const, since it keeps the current epoch's order.

 private:
  struct Group {
    std::vector<int> images;
    std::vector<ImageSize> canvases;  // one for each scale
    int epoch_length = 0;
    std::vector<int> order;  // of the current epoch
  };
  struct BatchPlace {
    int group;
    int first;
  };

  void shuffle(int epoch);

  std::vector<double> scales_;
  double mosaic_chance_;
  double paste_chance_;
  std::vector<double> repeats_;  // for each image
  int batch_size_;
  uint64_t seed_;
  std::vector<Group> groups_;
  int steps_per_epoch_ = 0;
  int epoch_ = -1;
  std::vector<BatchPlace> order_;
};

}  // namespace frcnn
