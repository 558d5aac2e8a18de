#pragma once

#include "detection/io/model_file.h"

namespace frcnn {

// A state dict of torchvision's FasterRCNN, MaskRCNN or KeypointRCNN as a model of `config`, with every value
// unchanged. `classes_file` has one class name a line, and may be empty.
Model import_torchvision(const fs::path& weights, Config config, const fs::path& classes_file);

// fasterrcnn_resnet50_fpn_v2, or `with_masks` maskrcnn_resnet50_fpn_v2, with COCO's 80 classes. The ten ids
// that COCO leaves unused are dropped.
Model import_coco_detector(const fs::path& weights, bool with_masks);

// Writes a state dict that FasterRCNN, MaskRCNN or KeypointRCNN loads strictly, and returns the Python that
// builds that `model`. InputError with the reasons if torchvision would run it differently.
std::string export_torchvision(Model model, const fs::path& path);

}  // namespace frcnn
