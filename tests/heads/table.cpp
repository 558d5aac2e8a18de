// detection/heads/table.cpp with one more row.

#include "detection/heads/cascade.h"
#include "detection/heads/keypoint_head.h"
#include "detection/heads/mask_head.h"
#include "detection/heads/rotated_head.h"

namespace frcnn {

std::shared_ptr<const RoiHead> make_corner_head(Network& network, const ModelOptions& options,
                                                int class_count);

std::vector<MakeRoiHead> roi_head_table() {
  return {make_box_head,  make_cascade,       make_rotated_head,
          make_mask_head, make_keypoint_head, make_corner_head};
}

}  // namespace frcnn
