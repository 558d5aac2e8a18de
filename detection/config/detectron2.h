#pragma once

#include "detection/config/config.h"
#include "detection/config/detectron2_settings.h"

namespace frcnn {

struct Detectron2Config {
  Config config;  // that runs the model as detectron2 does; the settings of training are not carried over
  int class_count = 0;
  bool reads_bgr = false;
  bool has_one_mask = false;  // for all classes
  bool is_of_coco = false;    // It was trained on all of its classes, or on its people with their keypoints.
};

// InputError that names every setting which would be run differently.
Detectron2Config from_detectron2(const Detectron2Settings& settings);

}  // namespace frcnn
