#include "detection/heads/cascade.h"
#include "detection/heads/mask_head.h"

namespace frcnn {

std::vector<MakeRoiHead> roi_head_table() { return {make_box_head, make_cascade, make_mask_head}; }

}  // namespace frcnn
