#pragma once

#include "data/formats/syntax/json_values.h"

namespace frcnn {

// The `segmentation` of a COCO annotation or result, as written.
struct CocoMask {
  std::vector<std::vector<double>> polygons;  // each x, y, x, y, ...
  bool is_runs = false;
  std::vector<double> size;
  std::vector<double> runs;
  std::string fault;  // why it could not be read to its end

  bool is_given() const { return is_runs || !polygons.empty() || !fault.empty(); }
  Segmentation checked() const;  // InputError saying what is wrong with it
};

CocoMask read_coco_mask(json::value value);

// `read_coco_mask(value).is_given()`, at the cost of its first number.
bool is_coco_mask(json::value value);

}  // namespace frcnn
