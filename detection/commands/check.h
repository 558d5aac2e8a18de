#pragma once

#include <functional>

#include "data/check/survey.h"

namespace frcnn {

struct CheckRequest {
  std::vector<std::string> data;
  std::vector<std::string> overrides;
  std::string config;       // by default none
  std::string draw_folder;  // These two are written unless they are empty.
  std::string coco_folder;
};

// `frcnn check`. It calls `report` with what `survey_json` and `survey_text` take, and then writes the files.
// Data that cannot be trained on is reported too, and then ends in an InputError.
void check_dataset(const CheckRequest& request,
                   const std::function<void(const Dataset&, const Survey&)>& report);

}  // namespace frcnn
