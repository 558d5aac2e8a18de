#pragma once

#include <cstdint>
#include <vector>

#include "data/dataset.h"
#include "data/options.h"

namespace frcnn {

// One step's global batch.
struct StepPlan {
  ImageSize canvas;
  double scale = 1;
  std::vector<int> images;     // indices into the split
  std::vector<uint64_t> keys;  // one for each image: the source of all its random choices
};

// Decides what each step trains on, as a function of the seed and the step alone. A batch holds images of
// like aspect ratio at one scale, so a run has few canvas shapes and little padding. An epoch shows every
// image; a group's last batch is filled up with images that it has already shown.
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
  };
  struct BatchPlace {
    int group;
    int first;
  };

  void shuffle(int epoch);

  std::vector<double> scales_;
  int batch_size_;
  uint64_t seed_;
  std::vector<Group> groups_;
  int steps_per_epoch_ = 0;
  int epoch_ = -1;
  std::vector<BatchPlace> order_;
};

}  // namespace frcnn
