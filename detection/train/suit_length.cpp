// Augmentation makes each step harder, and pays only once a model has seen its images often enough to learn
// them by heart. So its strength goes by the number of epochs.

#include "detection/train/suit_length.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "common/error.h"
#include "detection/train/schedule.h"

namespace frcnn {
namespace {

constexpr double kEpochsWithout = 12, kEpochsAtFullStrength = 36;
constexpr double kFullZoom = 1.6;  // in either direction

struct Share {
  const char* key;
  double* value;
  double at_full_strength;
};

std::array<Share, 5> shares_of(Config& config) {
  AugmentOptions& augment = config.augment;
  // Pasting covers keypoints and rotated boxes, but cannot cut them.
  const bool can_paste = config.model.masks && !config.model.keypoints && !config.model.rotated;
  return {{{"augment.mosaic", &augment.mosaic, 0.5},
           {"augment.copy_paste", &augment.copy_paste, can_paste ? 0.3 : 0},
           {"augment.color.brightness", &augment.color.brightness, 0.25},
           {"augment.color.contrast", &augment.color.contrast, 0.25},
           {"augment.color.saturation", &augment.color.saturation, 0.25}}};
}

double rounded(double value) { return std::round(100 * value) / 100; }

}  // namespace

std::vector<std::string> suit_length(Config& config, int steps_per_epoch) {
  resolve_optimizer(config.train, steps_per_epoch);
  const Schedule schedule(config.train, steps_per_epoch);
  const double strength = std::clamp(
      (schedule.epochs(schedule.total_steps()) - kEpochsWithout) / (kEpochsAtFullStrength - kEpochsWithout),
      0.0, 1.0);
  std::vector<std::string> changes;
  if (std::exchange(config.augment.zoom_is_auto, false)) {
    const double most = rounded(std::pow(kFullZoom, strength));
    config.augment.zoom = {rounded(1 / most), most};
    if (most > 1) changes.push_back(fmt::format("augment.zoom={},{}", config.augment.zoom.front(), most));
  }
  for (const Share& share : shares_of(config)) {
    if (*share.value != kByLength) continue;
    *share.value = rounded(strength * share.at_full_strength);
    if (*share.value > 0) changes.push_back(fmt::format("{}={}", share.key, *share.value));
  }
  return changes;
}

void keep_length_choices(Config& config, const Config& saved) {
  TrainOptions& train = config.train;
  if (train.lr == kAuto) train.lr = saved.train.lr;
  if (train.ema == kAuto) train.ema = saved.train.ema;
  if (std::exchange(config.augment.zoom_is_auto, false)) config.augment.zoom = saved.augment.zoom;
  Config before = saved;
  const std::array own = shares_of(config), kept = shares_of(before);
  for (size_t index = 0; index < own.size(); ++index) {
    if (*own[index].value == kByLength) *own[index].value = *kept[index].value;
  }
  if (!train.awaits_timing()) return;
  if (saved.train.minutes == 0)
    throw InputError(
        "this run's length is not given in train.minutes; change it with train.epochs or train.steps");
  train.steps = static_cast<int>(
      std::clamp(std::round(train.minutes / saved.train.minutes * saved.train.steps), 1.0, 1e9));
}

}  // namespace frcnn
