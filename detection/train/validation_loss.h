#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "detection/dist/world.h"
#include "detection/infer/detector.h"
#include "detection/report/run_log.h"
#include "detection/train/training_job.h"

namespace frcnn {

// The mean training losses of up to `train.validation_loss_images` validation images, without augmentation.
// An image's samples depend on its index alone, so the result is the same on any number of ranks. Only rank 0
// gets it. All ranks get nothing if `keep_going` fails on one.
std::optional<ValidationLosses> validation_losses(World& world, const Detector& detector,
                                                  const TrainingJob& job, const std::stop_token& stop);

}  // namespace frcnn
