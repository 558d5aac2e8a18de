#include "detection/heads/cascade.h"

namespace frcnn {

std::vector<MakeRoiHead> roi_head_table() { return {make_box_head, make_cascade}; }

}  // namespace frcnn
